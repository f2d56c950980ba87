import os

import pytest

from grpo_env.cli import COMMANDS
from grpo_env.models.loading import ModelSource
from grpo_env.runs.description import recipe_text
from grpo_env.training.recipe import Recipe


@pytest.mark.parametrize(
    ("arguments", "phrases"),
    [
        ("arithmetik", ["unknown recipe", "Did you mean 'arithmetic'"]),
        ("--group-sise 4", ["Did you mean '--group-size'"]),
        ("typo.toml", ["unknown setting 'stepz'", "'steps'"]),
        ("nameless.toml", ["[[verifier]]", "needs a name"]),
        ("tasks.csv", ["not a valid TOML", "--data"]),
        ("--verifier maths", ["Did you mean 'math'"]),
        ("--group-size 1", ["group_size", "at least 2"]),
        ("--steps many", ["steps = 'many'", "integer"]),
        ("--learning-rate nan", ["learning_rate", "finite"]),
        ("--preset ppo", ["preset", "'dapo'"]),
        ("--sampler vlm", ["unknown sampler"]),
        ("--model ./nowhere", ["./nowhere does not exist"]),
        ("--model taken", ["taken/model does not exist"]),
        ("--model .", ["holds no model"]),
        ("--data empty.jsonl --verifier math", ["empty.jsonl has no rows"]),
        ("--data missing.csv --verifier math", ["missing.csv does not exist"]),
        ("--data tasks.csv", ["needs a verifier"]),
        ("--data tasks.csv --verifier math", ["1 of 1 tasks would be left out", "no gold answer"]),
        ("--data tasks.csv --verifier format", ["task 1 is 6", "an episode may have 512"]),
        ("--out taken", ["holds another run", "--resume"]),
        ("--out .", ["is not empty"]),
        ("--out tasks.csv/run", ["not a writable folder"]),
        ("--resume .", ["is not a run"]),
    ],
)
def test_bad_input_gets_one_line_before_the_model_loads_and_nothing_is_written(
    cli, write, model, tmp_path, monkeypatch, arguments, phrases
):
    for name, content in {
        "typo.toml": "stepz = 1",
        "nameless.toml": "[[verifier]]\nweight = 2",
        "tasks.csv": "prompt\n" + "x" * 600,
        "empty.jsonl": "",
        "taken/run.json": "{}",
    }.items():
        write(name, content)
    before = sorted(tmp_path.rglob("*"))
    monkeypatch.setattr(ModelSource, "load", lambda *_: pytest.fail("the weights were loaded"))
    result = cli("train", *([] if "--resume" in arguments else ["--model", model]), *arguments.split())
    result.assert_refused(*phrases)
    assert len([line for line in result.err.splitlines() if "the prompt is 'prompt'" not in line]) == 1
    assert sorted(tmp_path.rglob("*")) == before


def test_a_flag_beats_the_file_which_beats_the_default(write):
    path = write(
        "job/recipe.toml", 'steps = 7\ngroup-size = 3\ndata = "tasks.csv"\n[option.math]\nform = "box"\ndigits = 4'
    )
    tasks = write("job/tasks.csv", "prompt\nHi")
    recipe = Recipe.load(path, {"steps": "9", "option": ["math.digits=5"]})
    assert (recipe.config.steps, recipe.config.group_size, recipe.config.seed) == (9, 3, 0)
    assert recipe.environment.option == {"math.form": "box", "math.digits": "5"}
    assert os.path.samefile(recipe.environment.data, tasks)  # noqa: PTH121


@pytest.mark.parametrize("name", ["r1-format", "countdown"])
def test_a_resolved_recipe_reads_back_the_same(write, name):
    recipe = Recipe.load(name, {"preset": "gspo"})
    settings = dict(recipe.config) | dict(
        zip(("clip_ratio", "clip_ratio_high"), recipe.config.clip_range(), strict=True)
    )
    again = Recipe.load(write("config.toml", recipe_text(recipe.model, recipe.environment, settings)))
    assert dict(again.environment) == dict(recipe.environment)
    assert again.config.clip_range() == recipe.config.clip_range() == (3e-4, 4e-4)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(cli, capfd, command):
    with pytest.raises(SystemExit, match="0"):
        cli(command, "--help")
    assert f"usage: grpo-env {command}" in capfd.readouterr().out
