"""Our host with the `openenv` package's own client, and our client with servers that the package runs."""

import contextlib
import json
import math
import os
import random
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

import grpo_env
from tests.needs import backend_or_skip, eventually, is_gone, need_package
from tests.terminal import SORTING, call, save

pytestmark = pytest.mark.slow

PLUGIN = """
import grpo_env

@grpo_env.verifier(in_host=True)
def secret(completion, task):
    if completion == "raise":
        raise KeyError(task.answer)
    return grpo_env.Verdict(completion == task.answer, f"wanted {task.answer}")

@grpo_env.environment
def words():
    rows = [{"id": f"gold{n}", "prompt": f"Word {n}?", "answer": f"gold{n}", "tests": "hidden"} for n in range(15)]
    return grpo_env.TaskSet(rows[:12], [secret], rows[12:], tools=["calculator"])
"""


@pytest.fixture(autouse=True)
def openenv():
    need_package("openenv")


@contextlib.contextmanager
def hosting(*arguments, token=""):
    command = [sys.executable, "-m", "grpo_env", "host", *map(str, arguments), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"GRPO_ENV_HOST_TOKEN": token}) as host:
        try:
            yield host.stdout.readline().decode().strip(), host
        finally:
            host.terminate()


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    (plugin := tmp_path_factory.mktemp("host") / "words.py").write_text(PLUGIN)
    with hosting("words", "--plugin", plugin, "--max-sessions", 8, "--max-message-mb", 0.1) as (url, _):
        yield url


def client(url, **options):
    from openenv.core import GenericEnvClient

    return GenericEnvClient(url, **options).sync()


def has_room(url):
    with contextlib.suppress(Exception), client(url) as one:
        return one.reset()


def test_their_client_plays_many_sessions_and_is_never_sent_the_answer(words):
    together = threading.Barrier(6)

    def play(seed):
        with client(words) as one:
            seen = [one.reset(seed=seed), one.step({"text": call_of("6 * 7")})]
            together.wait(60)
            return [*seen, one.step({"text": "gold2"}), one.state()]

    def call_of(sum_):
        return f"<tool_call>{json.dumps({'name': 'calculator', 'arguments': {'expression': sum_}})}</tool_call>"

    played = list(ThreadPoolExecutor(6).map(play, range(6)))
    assert [(last.reward, last.done) for _, _, last, _ in played] == [(seed == 2, True) for seed in range(6)]
    assert (played[2][0].observation["text"].endswith("Word 2?"), played[2][1].observation["text"]) == (True, "42")
    assert not any(word in repr(played) for word in ("gold", "hidden"))
    with client(words) as one:
        one.reset(task="gold3")
        assert one.step({"type": "list_tools"}).observation["tools"][0]["name"] == "calculator"
        sum_ = {"type": "call_tool", "tool_name": "calculator", "arguments": {"expression": "1 + 1"}}
        assert one.step(sum_).observation["result"] == "2"
        for request in (
            lambda: one.step({"text": "raise"}),
            lambda: one.step({"text": "a"}),
            lambda: one.reset(task="gol"),
        ):
            with pytest.raises(RuntimeError, match="Server error") as error:
                request()
            assert "gold" not in str(error.value)


def test_sessions_messages_and_routes_are_limited(words):
    with contextlib.ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(client(words)).reset()
        assert not has_room(words)
    eventually(lambda: has_room(words))
    with client(words) as one, pytest.raises(Exception, match="1009"):
        one.reset()
        one.step({"text": os.urandom(100_000).hex()})
    with pytest.raises(ConnectionError, match="403"), client(words, headers={"Origin": "http://page.invalid"}):
        pass
    assert [httpx.request(*how).status_code for how in (("POST", f"{words}/reset"), ("GET", f"{words}/schema"))] == [
        404,
        200,
    ]


def test_it_needs_a_token_beyond_loopback(cli, monkeypatch):
    monkeypatch.delenv("GRPO_ENV_HOST_TOKEN", raising=False)
    cli("host", "arithmetic", "--host", "0.0.0.0").assert_refused("GRPO_ENV_HOST_TOKEN")


def test_a_token_is_asked_for_and_a_workspace_goes_with_its_client(cli, tmp_path, monkeypatch):
    data, name = save(tmp_path / "sort", SORTING), str(70_000 + os.getpid() % 5000)
    flags = ["--data", data, "--sandbox", backend_or_skip("bubblewrap")]
    with hosting("terminal", *flags, token="open-sesame") as (url, host):
        with pytest.raises(ConnectionError, match="401"), client(url, headers={"Authorization": "Bearer guess"}):
            pass
        with client(url, headers={"Authorization": "Bearer open-sesame"}) as one:
            one.reset()
            one.step({"text": call(f"sleep {name} & sleep 0.2")})
            [sleeper] = [each for each in psutil.Process(host.pid).children(True) if each.name() == "sleep"]
        eventually(lambda: is_gone(sleeper))
        monkeypatch.setenv("GRPO_ENV_HOST_TOKEN", "open-sesame")
        cli("audit", "--environment", "openenv", "--option", f"openenv.url={url}").assert_refused(
            "401", "openenv.token"
        )
        with grpo_env.make("openenv", option={"openenv.url": url, "openenv.token": "env:GRPO_ENV_HOST_TOKEN"}) as env:
            env.reset()
            env.step(call("sort in.log > out.log"))
            assert env.step("Done.")[1] == 1
            env.reset()
            env.step(call("true"))
            host.kill()
            host.wait()
            _, reward, done, _, info = env.step("Done.")
    assert (math.isnan(reward), done, info["status"]) == (True, True, "error")


def test_our_host_is_trained_on_with_more_episodes_than_sessions(words, model, cli):
    flags = ["--environment", "openenv", "--option", f"openenv.url={words}"]
    sizes = ["--steps", 1, "--prompts-per-step", 3, "--group-size", 4, "--max-new-tokens", 4, "--cut-off", "score"]
    result = cli("train", "--model", model, *flags, *sizes, "--out", "run")
    assert (result.status, "12 training tasks, 3 held out" in result.err) == (0, True), result.err
    assert {(row["status"], row["reward"]) for row in grpo_env.Run("run").load_rollouts()} == {("scored", 0)}


@contextlib.contextmanager
def serving(*arguments):
    import uvicorn
    from openenv.core.env_server import create_app

    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(create_app(*arguments), log_level="critical"))
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield {"openenv.url": f"http://127.0.0.1:{listener.getsockname()[1]}", "openenv.seeds": 10}
        finally:
            server.should_exit = True
            thread.join()


def guessing(kind, heeds_seed=True):
    """A server that allows one session, as they do by default."""
    from openenv.core import env_server

    class Guess(env_server.Action):
        number: kind

    class Hint(env_server.Observation):
        hint: str

    class Game(env_server.Environment):
        state = env_server.State()

        def reset(self, seed=None, **others):
            self.secret = seed % 3 if heeds_seed else random.random()
            return Hint(hint="Guess." if heeds_seed else str(self.secret))

        def step(self, action, **others):
            is_right = str(action.number) == str(self.secret)
            return Hint(hint="No.", done=is_right, reward=1 if is_right else -0.25)

    return Game, Guess, Hint


def test_episodes_take_turns_at_a_server_with_one_session():
    from grpo_env import portal
    from grpo_env.awaiting import each
    from grpo_env.environments.replay import replay

    with serving(*guessing(str)) as options, grpo_env.make("openenv", option=options) as env:
        rewards = portal.run(each, lambda task: replay(env, task, ["0", "<think>Hm.</think> 1", "2"]), env.tasks[:6])
        assert [reward.score for reward in rewards] == [1, 0.75, 0.5] * 2


def test_an_action_that_is_not_text_is_a_tool():
    with serving(*guessing(int)) as options, grpo_env.make("openenv", option=options) as env:
        assert '"name": "act"' in env.reset(options={"task": "seed-1"})[0]
        replies = [
            f'<tool_call>{{"name": "act", "arguments": {{"number": {value}}}}}</tool_call>' for value in ('"x"', 0, 1)
        ]
        seen = [env.step(reply)[:2] for reply in ("One.", *replies)]
        assert [(text[:6], reward) for text, reward in seen] == [("Error:", 0), ("Error:", 0), ("No.", 0), ("", 0.75)]


def test_a_server_that_heeds_only_the_first_seed_of_a_session_gets_a_new_one_for_each():
    game, guess, hint = guessing(str)

    class Stubborn(game):
        first = None

        def reset(self, seed=None, size=None):
            self.first = seed if self.first is None else self.first
            return hint(hint=f"{self.first} of {size}")

    with (
        serving(Stubborn, guess, hint) as options,
        grpo_env.make("openenv", option=options | {"openenv.reset": '{"size": 9}'}) as env,
    ):
        assert [task.text for task in env.tasks[:3]] == ["0 of 9", "1 of 9", "2 of 9"]


def test_a_server_that_ignores_the_seed_is_refused():
    with serving(*guessing(str, heeds_seed=False)) as options, pytest.raises(grpo_env.InputError, match="the seed 0"):
        grpo_env.make("openenv", option=options)


def test_mcp_tools_are_listed_and_called():
    import fastmcp
    from openenv.core import env_server

    class Shouting(env_server.MCPEnvironment):
        state = env_server.State()

        def __init__(self):
            tools = fastmcp.FastMCP("tools")

            @tools.tool
            def shout(words: str) -> str:
                """Say it loudly."""
                return words.upper()

            super().__init__(tools)

        def reset(self, **others):
            return env_server.Observation()

        def _step_impl(self, action, **others):
            return env_server.Observation()

    with serving(Shouting, env_server.CallToolAction, env_server.CallToolObservation) as options:
        with pytest.raises(grpo_env.InputError, match=r"openenv\.prompt"):
            grpo_env.make("openenv", option=options)
        with grpo_env.make("openenv", option=options | {"openenv.prompt": "Shout."}) as env:
            assert "Say it loudly." in env.reset()[0]
            assert env.step('<tool_call>{"name": "shout", "arguments": {"words": "hi"}}</tool_call>')[0] == "HI"
            assert env.step("Done.")[1:3] == (0, True)


def test_the_server_that_their_init_command_writes_is_evaluated_and_audited(cli, tmp_path, monkeypatch):
    import importlib.resources

    from tests.endpoints import endpoint

    template = importlib.resources.files("openenv") / "cli/templates/openenv_env"
    for name, file in {"models": "models.py", "echo": "server/__ENV_NAME___environment.py"}.items():
        (tmp_path / f"{name}.py").write_text((template / file).read_text().replace("__ENV_CLASS_NAME__", "Echo"))
    monkeypatch.syspath_prepend(tmp_path)
    echo = importlib.import_module("echo")
    with (
        serving(echo.EchoEnvironment, echo.EchoAction, echo.EchoObservation) as options,
        endpoint(lambda _: "abc") as model,
    ):
        flags = [
            "--environment",
            "openenv",
            "--max-turns",
            2,
            *(f"--option={key}={value}" for key, value in options.items()),
        ]
        result = cli("eval", model.url, "--served-model", "m", *flags, "--out", "run")
        assert result.status == 0, result.err
        assert {round(row["reward"], 6) for row in grpo_env.Run("run").load_rollouts()} == {0.6}
        assert "stops at once, says done, idle turns" in cli("audit", *flags).out
