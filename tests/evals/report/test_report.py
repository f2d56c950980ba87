import os
import shutil

import pytest

from tests.needs import ROOT, need

HOSTILE = "😀 </script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'><!-- {{ 7 * 7 }}"


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need("chromium", chromium and driver, "chromium and chromedriver are not on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    for flag in [*flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


def texts(browser, selector):
    return [node.get_attribute("textContent") for node in browser.find_elements("css selector", selector)]


def choose(browser, name, value):
    browser.find_element("css selector", f"select[name={name}] option[value='{value}']").click()


def test_model_text_stays_text_and_the_filters_work(cli, write, browser, tmp_path):
    rows = [
        {"step": step, "prompt": HOSTILE, "level": HOSTILE * (step + 1), "answer": "4", "completion": text}
        for step in (0, 1)
        for text in (f"{HOSTILE}\nLet me double-check that.\n\\boxed{{4}}", "\\boxed{<b>5</b>}")
    ]
    assert cli("report", write("<i>.jsonl", rows)).status == 0
    browser.get((tmp_path / "report.html").as_uri())
    assert browser.execute_script("return window.hacked") is None
    assert not texts(browser, "img, i, .group b")
    assert texts(browser, ".rollout pre") == [row["completion"] for row in rows]
    assert texts(browser, ".rollout mark.verification") == ["Let me double-check that."] * 2
    choose(browser, "step", 1)
    choose(browser, "verdict", "wrong")
    [heading] = texts(browser, ".rollout p")
    assert "<b>5</b> (from the last box)" in heading
    choose(browser, "behaviour", "reflection")
    assert not texts(browser, ".rollout")
    assert not browser.get_log("browser")


def test_runs_are_compared(cli, browser, tmp_path):
    for name in ("first", "second"):
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / name)
    assert cli("report", "first", "second", "--out", "both.html").out == "both.html\n"
    browser.get((tmp_path / "both.html").as_uri())
    assert texts(browser, "#comparison .key") == ["first", "second"]
    assert len(texts(browser, "figure:first-child polyline")) >= 2


def test_a_large_report_is_small_and_says_what_it_sampled(cli, write, tmp_path):
    rows = [{"step": at // 40, "prompt": f"Q{at // 4}", "completion": f"{at} " * 700} for at in range(2400)]
    cli("report", write("a.jsonl", rows))
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 2_000_000
    assert "of 600 groups" in page
    assert "http" not in page.replace("http-equiv", "")
