"""Runs the manual's examples, each page in an empty folder."""

import re
import shutil
import subprocess
import sys

import pytest

from grpo_env import Run, Task
from grpo_env.plugins.math.verifier import Math
from tests import gpu_guide
from tests.manual import BLOCK, MODELS, NEED_A_SANDBOX, commands, run_page
from tests.needs import ROOT, backend_or_skip

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [page for page in PAGES if re.search(r"(?m)^```(python|sh)", page.read_text())]


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in WITH_EXAMPLES if page != gpu_guide.PAGE], ids=lambda page: page.name)
def test_the_examples_run(page, cli, write, model, tmp_path):
    if page.stem.lower() in NEED_A_SANDBOX:
        backend_or_skip("auto")
    for name in MODELS:
        shutil.copytree(model, tmp_path / name)
    assert run_page(page, cli, write)
    assert page.name != "tutorial.md" or (tmp_path / "run" / "report.html").exists()


@pytest.mark.slow
def test_the_gpu_guides_commands_run_on_a_cpu(tmp_path):
    there = gpu_guide.furnish(tmp_path)
    for command in gpu_guide.commands(needing="nothing"):
        subprocess.run(command, check=True, timeout=400, **there)
    assert [Run(tmp_path / "runs" / name).load_metrics()[-1]["step"] for name in ("gsm8k", "gsm8k-again")] == [4, 4]


@pytest.mark.parametrize(("name", "most_lines"), [("tools", 15), ("training", 10)])
def test_the_examples_are_short(name, most_lines):
    blocks = BLOCK.findall((ROOT / "docs" / f"{name}.md").read_text())
    assert 5 < max(len(text.splitlines()) for _, _, text in blocks) <= most_lines


@pytest.mark.slow
def test_the_tutorial_is_short_and_its_faulty_reward_fails_the_audit(cli, write):
    blocks = BLOCK.findall(page := (ROOT / "docs" / "tutorial.md").read_text())
    files = {title: text for _, title, text in blocks if title}
    shell = [text for language, _, text in blocks if language == "sh"]
    assert len(files["reward.py"].splitlines()) <= 10
    assert len("".join(shell).replace("\\\n", "").splitlines()) <= 4
    write("verbs.csv", files["verbs.csv"])
    write("reward.py", re.sub(r"return .*", re.search(r"`(return .*?)`", page)[1], files["reward.py"]))
    result = cli(*next(command for text in shell for command in commands(text) if command[0] == "audit"))
    assert result.status == 1
    assert re.search(r"FAIL.*hedge", result.out)


def test_the_pairs_that_the_manual_calls_equal_are_equal():
    table = (ROOT / "docs" / "verifiers.md").read_text().partition("These are equal")[2].partition("\n\n")[0]
    pairs = re.findall(r"`([^`]+)` and `([^`]+)`", table)
    assert len(pairs) > 15
    assert not [(gold, said) for gold, said in pairs if not Math()(f"\\boxed{{{said}}}", Task(answer=gold)).passed]


@pytest.mark.parametrize("name", ["settings", "api"])
def test_the_generated_pages_are_current(name):
    made = subprocess.run([sys.executable, ROOT / "docs" / f"make_{name}.py"], capture_output=True, encoding="utf-8")
    assert made.stdout == (ROOT / "docs" / f"{name}.md").read_text(), "run `make settings`"


@pytest.mark.parametrize("page", PAGES[1:], ids=lambda page: page.name)
def test_a_page_opens_with_whom_it_is_for(page):
    assert re.match(r"# .*\n\n(<!--.*\n\n)?This (page|guide|is the reference) (is )?for ", page.read_text())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", BLOCK.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
