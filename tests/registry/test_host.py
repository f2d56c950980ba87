import pytest

import grpo_env
from grpo_env import InputError, Rubric, Task
from grpo_env.registry.host import PluginHost

BRIEF = "import grpo_env\n@grpo_env.verifier\ndef brief(completion, task):\n    return len(completion) < 5\n"


@pytest.fixture
def install(write, tmp_path, monkeypatch):
    def install(name, source):
        write(f"site/{name}.py", source)
        write(f"site/{name}-2.0.dist-info/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 2.0\n")
        write(f"site/{name}-2.0.dist-info/entry_points.txt", f"[grpo_env]\n{name} = {name}\n")
        monkeypatch.syspath_prepend(tmp_path / "site")

    return install


def test_plugins_are_listed_with_their_origins(cli, write, install):
    install("listed_package", BRIEF.replace("brief", "terse"))
    lines = [line.split() for line in cli("plugins", "--plugin", write("mine.py", BRIEF).name).out.splitlines()]
    origins = {words[0]: words[1] for words in lines if len(words) > 1}
    assert (origins["math"], origins["reflection"], origins["brief"], origins["terse"]) == (
        "built-in",
        "built-in",
        "mine.py",
        "package",
    )


def test_an_object_with_hooks_is_a_plugin():
    class Mine:
        @grpo_env.hookimpl
        def grpo_env_verifiers(self):
            return {"always": lambda completion: 1}

    with Rubric("always", host=PluginHost([Mine()])) as rubric:
        assert rubric.score(["x"], [Task()])[0].score == 1


def test_a_plugin_file_keeps_its_globals_and_neighbours_and_ignores_later_edits(write):
    write("neighbour_of_plugin.py", "VALUE = 0.25")
    source = "import functools, threading, grpo_env, neighbour_of_plugin\nLOCK = threading.Lock()\n"
    source += "@functools.cache\ndef value():\n    return neighbour_of_plugin.VALUE\n"
    path = write(
        "mine.py", source + "@grpo_env.verifier\ndef cached(completion):\n    with LOCK:\n        return value()\n"
    )
    with Rubric("cached", host=PluginHost([path])) as rubric:
        path.write_text("raise ValueError")
        assert rubric.score(["x"], [Task()])[0].score == 0.25


def test_a_broken_installed_plugin_is_fatal_only_when_needed(cli, install):
    install("broken_package", "import something_missing")
    assert "package broken_package: failed to load at line 1: ModuleNotFoundError" in cli("plugins").out
    assert PluginHost().find("verifier", "math")
    with pytest.raises(InputError, match="may be in package broken_package"):
        PluginHost().find("verifier", "theirs")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("@grpo_env.hookimpl\ndef grpo_env_verifier(): return {}", "Did you mean 'grpo_env_verifiers'"),
        ("def grpo_env_verifiers(): return {}", "Put @grpo_env.hookimpl above it"),
        ("@grpo_env.hookimpl\ndef grpo_env_verifiers(host): return {}", "hooks take no arguments"),
        ("@grpo_env.hookimpl\ndef grpo_env_verifiers(): return [len]", "Return a dict"),
        ("@grpo_env.verifier\ndef mine(text, gold): return 1", "Write (completion, task)"),
        ("@grpo_env.behaviour\ndef mine(): return []", "def mine(text)"),
        ("@grpo_env.verifier\ndef math(completion): return 1", "two verifiers are named 'math'"),
        ("def mine(completion): return 1", "registers nothing"),
        ("\nraise SystemExit(0)", "failed to load at line 3"),
        ("def (", "SyntaxError"),
    ],
)
def test_a_faulty_file_is_refused_with_the_fix(cli, write, source, message):
    cli("plugins", "--plugin", write("mine.py", f"import grpo_env\n{source}")).assert_refused("mine.py", message)
