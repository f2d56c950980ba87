"""Prints docs/settings.md from the code. `make settings` runs it."""

import inspect
from collections.abc import Iterator

from grpo_env.cli.flags import placeholder
from grpo_env.environments.settings import EnvironmentSettings, RubricSettings
from grpo_env.evals.settings import SubjectSettings
from grpo_env.measuring.analyze import AnalysisSettings
from grpo_env.registry.binding import option_names, parameters
from grpo_env.registry.hooks import Kind
from grpo_env.registry.host import PluginHost
from grpo_env.training.config import GRPOConfig
from grpo_env.training.recipe import DEFAULT_MODEL
from grpo_env.validation import Settings

OPENING = f"""\
# Settings

<!-- Made from the code by `make settings`. -->

This page is for looking up what a flag or a recipe key does. Each setting is a flag (`--group-size 16`), a
recipe key (`group_size = 16`) and a Python argument. A flag beats the recipe, which beats the default.
`model` is a name on the Hub or a folder, by default `{DEFAULT_MODEL}`.
"""
GIVEN_BY_THE_HOST = ("environment_settings", "inner", "plugin_readers")
VARIABLES = """\
## Environment variables

| Variable | Meaning |
|---|---|
| `GRPO_ENV_SANDBOX` | The sandbox to use where no setting names one. |
| `GRPO_ENV_IMAGE` | The Docker image to run code in. |
| `GRPO_ENV_JUDGE_KEY` | The API key for the `judge` verifier and `analyze --judge`. |
| `GRPO_ENV_API_KEY` | The API key for `eval URL`. |
| `OPENAI_API_KEY` | Stands in for either, and is sent only to OpenAI. |
| `RAY_ADDRESS` | The cluster for `--executor ray`. |"""


def row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|").replace("<", "&lt;") for cell in cells) + " |"


def settings_table(title: str, settings: type[Settings], without: type[Settings] = Settings) -> Iterator[str]:
    yield f"## {title}\n\n| Setting | Takes | Default | Meaning |\n|---|---|---|---|"
    for name, field in settings.model_fields.items():
        if name in without.model_fields:
            continue
        takes = {"N": "integer", "X": "number", "TEXT": "text"}.get(shown := placeholder(field), shown)
        takes = "true, false" if field.annotation is bool else takes.replace("|", ", ")
        has_default = field.default_factory is None and field.default is not None
        yield row(f"`{name}`", takes, str(field.default).lower() if has_default else "", field.description or "")
    yield ""


def options_table() -> Iterator[str]:
    yield "## Options of the built-in plugins\n\nSet one with `--option NAME.OPTION=VALUE`.\n"
    yield "| Name | Kind | Options, with their defaults |\n|---|---|---|"
    kinds: tuple[Kind, ...] = ("verifier", "environment", "wrapper", "tool", "curriculum")
    for entry in PluginHost().entries:
        if entry.origin == "built-in" and entry.kind in kinds:
            if entry.kind == "tool" and not inspect.isclass(entry.definition):
                continue  # its parameters are the model's
            named = parameters(entry.definition)
            options = [
                named[name] for name in option_names(entry.kind, entry.definition) if name not in GIVEN_BY_THE_HOST
            ]
            shown = [
                p.name if p.default in (None, inspect.Parameter.empty) else f"{p.name}={p.default}" for p in options
            ]
            if shown:
                yield row(f"`{entry.name}`", entry.kind, ", ".join(f"`{option}`" for option in shown))
    yield ""


if __name__ == "__main__":
    environment = settings_table("Environment: arguments of `make`", EnvironmentSettings)
    training = settings_table("Training: arguments of `GRPOConfig`", GRPOConfig)
    subject = settings_table("Evaluation: further arguments of `evaluate`", SubjectSettings)
    analysis = settings_table(
        "Analysis: arguments of `analyze`, beside the verifier's", AnalysisSettings, RubricSettings
    )
    print(OPENING, *environment, *training, *subject, *analysis, *options_table(), VARIABLES, sep="\n")
