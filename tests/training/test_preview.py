import html
import shutil

from grpo_env import Run
from tests import tiny


def test_a_dry_run_needs_no_weights_and_writes_nothing(cli, model, tmp_path):
    shutil.copytree(model, "bare", ignore=shutil.ignore_patterns("*.safetensors"))
    flags = ["--verifier", "math", "--verifier", "format:0.2", "--template", "think", "--system-prompt", "Be brief."]
    result = cli("train", "arithmetic", "--model", "bare", *flags, "--dry-run")
    heading, prompt, rest = result.out.split(f"\n{'-' * 40}\n")
    assert f"in {len(tiny.tokenizer().encode(prompt, add_special_tokens=False))} tokens" in heading
    assert "Be brief.\n\nWork the problem out" in prompt
    assert all(
        each in rest for each in ("362 held out", "math: weight 1, it decides", "format: weight 0.2", "of memory")
    )
    assert [path.name for path in tmp_path.iterdir()] == ["bare"]


def test_a_run_records_the_prompt_that_the_dry_run_showed(cli, model, tmp_path):
    command = ["train", tiny.recipe(model, tmp_path / "job.toml", steps=1), "--system-prompt", "<b>Be brief."]
    shown = cli(*command, "--dry-run").out
    assert cli(*command, "--out", "run").status == 0
    prompt = Run("run").description().rendered_prompt
    page = Run("run").report.read_text()
    assert ("<b>Be brief." in prompt, prompt in shown) == (True, True)
    assert (prompt in html.unescape(page), "<b>Be brief." in page) == (True, False)
    cli("train", "--resume", "run", "--steps", 2, "--system-prompt", "Other.").assert_refused("changed")
