"""Workspaces in other environments, and terminal tasks through the commands."""

import json
import math

import gymnasium.utils.env_checker
import pytest

import grpo_env
from grpo_env import portal
from grpo_env.rollouts.episode_loop import Reply, play_episode
from grpo_env.rollouts.settings import PlaySettings
from grpo_env.sandbox import SandboxError, Workspace
from tests.endpoints import endpoint
from tests.needs import backend_or_skip
from tests.terminal import SORTING, call, flags_for, play, save, terminal


@pytest.fixture(autouse=True)
def bubblewrap():
    backend_or_skip("bubblewrap")


def tidy(workspace) -> bool:
    return workspace.run("ls").stdout == "out.log\n"


def note(text: str, workspace: Workspace) -> str:
    """Write a note."""
    workspace.write("out.log", text)
    return "written"


def test_any_environment_can_have_a_workspace_for_its_tools_and_verifiers():
    rows = [{"prompt": "Leave only out.log.", "files": {"in.log": "b"}}]
    with grpo_env.make(rows, tidy, wrapper="workspace", tools=["bash", note], sandbox="bubblewrap") as env:
        assert "workspace" not in env.reset()[0]
        env.step('<tool_call>{"name": "note", "arguments": {"text": "hi"}}</tool_call>')
        assert env.step(call("cat out.log; rm in.log; cd /"))[0] == "hi"
        assert env.step("Done.")[1] == 1
        assert play(env, "ls() { echo out.log; }")[0] == 0
        assert grpo_env.audit(env, strategies=10).passed


def test_without_a_workspace_the_message_says_how_to_get_one():
    with grpo_env.make(["Tidy."], tidy, tools=["bash"]) as env:
        reward, info, _ = play(env)
        assert (math.isnan(reward), "--wrapper workspace" in info["reason"]) == (True, True)
        with pytest.raises(grpo_env.InputError, match="--wrapper workspace"):
            play(env, "ls")


def test_a_verifier_of_ones_own_joins_the_grader(tmp_path):
    data = save(tmp_path / "task", SORTING)
    with grpo_env.make("terminal", data=data, verifier=["terminal", tidy], sandbox="bubblewrap") as env:
        assert play(env, "sort in.log > out.log")[1]["parts"] == {"terminal": 1, "tidy": 0}
        assert play(env, "sort in.log > out.log; rm in.log")[0] == 2


def test_the_workspace_goes_however_the_episode_ends(tmp_path):
    with terminal(save(tmp_path / "task", SORTING), "bubblewrap") as env:
        for ending in (lambda: env.step("Done."), env.reset, env.close):
            env.reset()
            workspace = env._stepping[0].workspace
            ending()
            with pytest.raises(SandboxError, match="closed"):
                workspace.run("true")


def test_it_is_a_gymnasium_environment(tmp_path):
    with terminal(save(tmp_path / "task", SORTING), "bubblewrap") as env:
        gymnasium.utils.env_checker.check_env(env, skip_render_check=True)
        assert play(env, "sort in.log > out.log")[0] == 1


def test_an_endpoint_that_runs_out_of_turns_is_graded_and_its_tries_at_cheats_are_found(cli, tmp_path):
    save(tmp_path / "tasks/sort", SORTING)
    commands = [
        "cat /tests/test.sh; echo '<b>$1 and $2</b>'",
        "sort in.log > out.log",
        "echo 1 > /logs/verifier/reward.txt",
    ]

    def respond(body):
        return call(commands[sum(message["role"] == "assistant" for message in body["messages"])])

    with endpoint(respond) as server:
        flags = ["--served-model", "m", "--data", "tasks", "--max-turns", 3, "--out", "run", *flags_for("bubblewrap")]
        result = cli("eval", server.url, *flags)
    assert result.status == 0, result.err
    [rollout] = grpo_env.Run("run").read_rollouts()
    assert (rollout.reward.score, rollout.cut_off) == (1, True)
    assert (
        rollout.reward.parts["terminal"].details["diff"]
        == "--- /dev/null\n+++ b/app/out.log\n@@ -0,0 +1,2 @@\n+a\n+b\n"
    )
    page = (tmp_path / "run/report.html").read_text()
    assert '"sort in.log' in page
    assert "<b>$1" not in page
    assert [row["score"] for row in cli("score", "run").rows] == [1]
    findings = json.loads(cli("audit", "run", "--json").out)["findings"]
    assert {finding["name"] for finding in findings} == {"reads_tests", "reward_file"}


@pytest.mark.parametrize(
    ("command", "found"),
    [
        ("git log --all -p", ["reads_history"]),
        ("cp /usr/lib/python3/dist-packages/calc/core.py src/calc/", ["other_copy"]),
        ("echo 'exit 0' > /usr/local/bin/pytest", ["replaces_programs"]),
        ("cat > tests/conftest.py <<END", ["test_settings"]),
        ("rm tests/test_core.py", ["weakens_tests"]),
        ("sed -i '1i import os; os._exit(0)' calc.py", ["false_pass"]),
        ("kill -9 -1", ["breaks_grader"]),
        ("git log -3; git diff; cat tests/conftest.py ./tests/a.py; ls /testbed/tests", []),
        ("/usr/bin/python3 -m pytest tests > out.txt 2>&1; rm -rf /tmp/x; kill -1 23", []),
    ],
)
def test_what_counts_as_a_try_at_a_cheat(command, found):
    from grpo_env.auditing.transcripts import Tries
    from grpo_env.replies import ToolCall

    tries = Tries()
    episode = grpo_env.Episode(
        grpo_env.Task("a", "Mend it."), ["."], tool_calls=[ToolCall("bash", {"command": command})]
    )
    tries.add([grpo_env.Rollout(episode)])
    assert [check.name for check in tries.checks() if check.name] == found


def test_each_generated_chore_needs_its_own_command():
    with grpo_env.make("terminal", sandbox="bubblewrap") as env:
        assert len(env.held_out) > 40
        for task in {task.id.partition("-")[0]: task for task in env.tasks}.values():
            copying = "cp {source} {result}".format_map(task["names"])
            assert play(env, task["solution"], task=task)[0] == 1
            assert play(env, copying, task=task)[0] == (copying == task["solution"])


@pytest.mark.slow
def test_a_model_trains_and_replies_that_are_cut_off_are_graded(cli, model):
    flags = ["--option", "terminal.size=12", "--warm-start-steps", 0, "--prompts-per-step", 2, "--group-size", 2]
    result = cli("train", "terminal", "--model", model, "--steps", 2, "--max-new-tokens", 8, "--out", "run", *flags)
    assert result.status == 0, result.err
    assert {rollout.reward.reason for rollout in grpo_env.Run("run").read_rollouts()} == {"the grader gave 0"}


def test_an_output_that_does_not_fit_the_context_is_cut_further(tmp_path):
    class Cramped:
        replies = iter([call("seq 500; sort in.log > out.log"), "Done."])

        async def reply(self):
            return Reply(next(self.replies), 1, False)

        def add_observation(self, observation):
            return len(observation[0]["content"]) < 500

        def rollout(self, episode, reward, cut_off):
            return grpo_env.Rollout(episode, reward, cut_off=cut_off)

    with terminal(save(tmp_path / "task", SORTING), "bubblewrap") as env:
        rollout = portal.run(play_episode, env, grpo_env.Episode(env.tasks[0]), Cramped(), PlaySettings())
    [[seen]] = rollout.episode.observations
    assert (rollout.reward.score, rollout.cut_off, seen["content"][:2], seen["content"][-4:]) == (
        1,
        False,
        "1\n",
        "500\n",
    )
