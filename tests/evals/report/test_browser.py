"""The report's page, as a reader uses it in Chromium and in Firefox."""

import json
import os
import re
import shutil
from collections import Counter
from urllib.parse import urlencode

import pytest

from grpo_env.evals.report.page import write_report
from grpo_env.evals.report.section import recorded_section
from grpo_env.runs.folder import Run
from tests.needs import ROOT, eventually, need

pytestmark = pytest.mark.slow

HOSTILE = "😀 </script><script>window.hacked = 1</script><img src=x onerror='window.hacked = 1'><!-- {{ 7 * 7 }}"
WIDE, PHONE = {"width": 1200, "height": 900}, {"width": 380, "height": 800}


def start_chromium():
    from selenium import webdriver

    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    need("chromium", program and driver, "chromium and chromedriver are not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.enable_bidi = True
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync"
    )
    for flag in [*flags.split(), "--host-resolver-rules=MAP * ~NOTFOUND"]:
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def start_firefox():
    from selenium import webdriver

    program, driver = shutil.which("firefox-esr") or shutil.which("firefox"), shutil.which("geckodriver")
    need("firefox", program and driver, "firefox and geckodriver are not on the PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.enable_bidi = True
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)
    options.set_preference("network.proxy.type", 0)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))


@pytest.fixture(scope="module", params=[start_chromium, start_firefox], ids=["chromium", "firefox"])
def started_browser(request):
    with request.param() as browser:
        errors = []
        browser.script.add_javascript_error_handler(errors.append)
        yield browser, errors


@pytest.fixture
def browser(started_browser):
    """A test fails if the page's script throws."""
    browser, errors = started_browser
    errors.clear()
    resize(browser, WIDE)
    yield browser
    assert not errors


@pytest.fixture
def show(cli, browser, tmp_path):
    """Opens the report of some sources."""

    def open_report(*arguments):
        result = cli("report", *arguments, "--out", "shown.html")
        assert result.status == 0, result.err
        browser.get((tmp_path / "shown.html").as_uri())

    return open_report


@pytest.fixture
def show_marked(browser, tmp_path):
    """Opens the report of a run of one reply, given the passages of it that show each behaviour."""

    def open_report(completion, passages, **columns):
        run = shutil.copytree(ROOT / "tests" / "fixtures" / "format-3", tmp_path / "marked")
        first, *others = sorted((run / "rollouts").iterdir())
        row = json.loads(first.read_text().splitlines()[0])
        spans = []
        for name, passage in passages:
            start = completion.index(passage)
            spans.append({"behaviour": name, "kind": name, "start": start, "end": start + len(passage), "text": ""})
        counts = dict.fromkeys(row["behaviours"], 0) | Counter(name for name, _ in passages)
        row |= {"completion": completion, "spans": spans, "behaviours": counts, **columns}
        first.write_text(json.dumps(row) + "\n")
        for file in others:
            file.unlink()
        write_report([recorded_section(Run(run), [])], tmp_path / "shown.html")
        browser.get((tmp_path / "shown.html").as_uri())

    return open_report


def marked(browser, label):
    """All the text under marks of one kind."""
    script = "return [...document.querySelectorAll('.rollout mark')].map(e => [e.title, e.textContent])"
    return "".join(text for title, text in browser.execute_script(script) if label in title)


def top(browser, selector):
    return browser.execute_script("return document.querySelector(arguments[0]).getBoundingClientRect().top", selector)


def go_to(browser, **filters):
    browser.execute_async_script(
        "addEventListener('hashchange', () => arguments[1](), {once: true}); location.hash = arguments[0]",
        urlencode(filters),
    )


def click(browser, selector):
    browser.find_element("css selector", selector).click()


def resize(browser, size):
    browser.browsing_context.set_viewport(context=browser.current_window_handle, viewport=size)


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def choose(browser, name, value):
    find = "return [...arguments[0].options].find(option => option.value === arguments[1])"
    browser.execute_script(find, browser.find_element("name", name), str(value)).click()


def test_model_text_stays_text_and_the_filters_work(cli, write, browser, tmp_path):
    rows = [
        {"step": step, "prompt": HOSTILE, "level": HOSTILE * (step + 1), "answer": "4", "completion": text}
        for step in (0, 1)
        for text in (f"{HOSTILE}\nLet me double-check that.\n\\boxed{{4}}", "\\boxed{<b>5</b>}")
    ]
    assert cli("report", write("<i>.jsonl", rows)).status == 0
    browser.get((tmp_path / "report.html").as_uri())
    assert browser.execute_script("return window.hacked") is None
    assert not texts(browser, "img, i, .turn b")
    browser.find_element("name", "raw").click()
    assert texts(browser, ".rollout .turn pre") == [row["completion"] for row in rows]
    assert texts(browser, ".rollout mark[title=verification]") == ["Let me double-check that."] * 2
    choose(browser, "step", 1)
    choose(browser, "verdict", "wrong")
    [reward] = texts(browser, ".rollout .reward")
    assert "<b>5</b> (from the last box)" in reward
    choose(browser, "behaviour", "reflection")
    assert not texts(browser, ".rollout")


def test_runs_are_compared(cli, browser, tmp_path):
    for name in ("first", "second"):
        shutil.copytree(ROOT / "tests" / "fixtures" / "format-1", tmp_path / name)
    assert cli("report", "first", "second", "--out", "both.html").out == "both.html\n"
    browser.get((tmp_path / "both.html").as_uri())
    assert texts(browser, "#comparison .key") == ["first", "second"]
    assert len(texts(browser, "figure:first-child polyline")) >= 2


def test_filters_give_the_counts_of_analyze_on_a_real_run(cli, data, write, show, browser):
    lines = (data / "traces" / "runs" / "qwen3b_algebra.jsonl").read_text().splitlines()
    columns = ("step", "prompt", "completion")  # without answers, no time goes on verifying
    source = write("a.jsonl", [{name: row[name] for name in columns} for row in map(json.loads, lines[::12])])
    rows = cli("analyze", source).rows
    show(source)
    for name in ("reflection", "self_correction", "verification"):
        if expected := sum(bool(row["behaviours"][name]) for row in rows):
            choose(browser, "behaviour", name)
            here, in_all = map(int, re.findall(r"\d+", texts(browser, "#count")[0].replace(",", "")))
            assert in_all == expected
            assert here == expected or name != "self_correction"  # the rare ones are all there
    choose(browser, "behaviour", "reflection")
    choose(browser, "step", step := rows[-1]["step"])
    expected = sum(bool(row["reflection"]) for row in rows if row["step"] == step)
    assert texts(browser, "#count")[0].endswith(f" of {expected:,} rollouts")


def test_a_long_reply_is_whole_and_its_highlight_can_be_reached(write, show, browser):
    text = "".join(f"We add {n} to it.\n" for n in range(2000)) + "Let me double-check that. So it is $\\frac{1}{2}$."
    show(write("a.jsonl", [{"prompt": "Q", "completion": text}] * 2))
    assert len(texts(browser, ".rollout")) == 2
    assert texts(browser, ".rollout .turn pre")[0].startswith(text[:-16])
    assert texts(browser, ".rollout math mfrac")[0] == "12"
    browser.find_element("css selector", ".next").click()
    assert 0 <= top(browser, "mark.current") < 900


def test_search_and_filters_survive_a_reload(write, show, browser):
    replies = ["4", "A needle. 5", "5"]
    rows = [{"prompt": prompt, "correct": text == "4", "completion": text} for prompt in "PQ" for text in replies]
    show(write("a.jsonl", [*rows, *[{"prompt": "R", "correct": False, "completion": replies[1]}] * 2]))
    choose(browser, "teaches", "teach")
    browser.find_element("name", "search").send_keys("NEEDLE")
    browser.refresh()
    assert texts(browser, ".rollout mark.found") == ["needle"] * 2
    assert texts(browser, ".failures td") == ["6"]


def test_an_episode_shows_speakers_tools_tries_and_both_answers(write, show, browser):
    call = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "add", "arguments": {"a": 1}}}]}
    messages = [call, {"role": "tool", "content": "12"}, {"role": "assistant", "content": "12"}]
    retried = {"earlier_turns": [["15", "Try again."]], "tries": [False, True], "completion": "12"}
    revised = {"completion": "The answer is 15. Oops, I miscounted. The answer is 12."}
    rows = [{"completion": messages}, retried, revised]
    show(write("a.jsonl", [row | {"prompt": f"Q{at}", "answer": "12"} for at, row in enumerate(rows)]))
    assert {"tool", "environment", "modeltry 1: wrong", "modeltry 2: right"} <= set(texts(browser, ".speaker"))
    assert json.loads(re.sub("</?tool_call>", "", texts(browser, ".tool-call")[0]))["name"] == "add"
    assert "First answer 15, last answer 12" in texts(browser, ".revised")


def test_seeds_are_pooled_settings_are_told_apart_and_curves_read_out(show, browser, tmp_path):
    from selenium.webdriver import ActionChains

    for name, setting, value in [("a", "seed", 0), ("b", "seed", 1), ("c", "learning_rate", 0.0)]:
        config = shutil.copytree(ROOT / "tests" / "fixtures" / "format-3", tmp_path / name) / "config.toml"
        text = re.sub(f"(?m)^{setting} = .*", f"{setting} = {value}", config.read_text())
        config.write_text(re.sub("(?m)^model = .*", 'model = "tiny"', text))
    show("a", "b", "c")
    assert texts(browser, "#comparison .key") == ["a + b", "c"]
    assert texts(browser, "#differences tr:not(.head) th") == ["learning_rate"]
    chart = browser.find_element("css selector", "figure svg")
    browser.execute_script("arguments[0].scrollIntoView()", chart)
    ActionChains(browser, duration=0).move_to_element(chart).perform()
    assert {line.split(":")[0].split(",")[0] for line in texts(browser, ".readout div")} == {"a", "b", "c"}


def test_nothing_overflows_a_phone(write, show, browser):
    rows = [
        {"step": step, "prompt": f"Q{n}", "correct": n % 2, "completion": "Let me check again. " * step + "\\boxed{4}"}
        for step in (0, 1)
        for n in range(30)
    ]
    show(write("a.jsonl", rows), write("b.jsonl", rows))
    resize(browser, PHONE)
    script = "return Math.max(...[...document.querySelectorAll('td, th')].map(e => e.getBoundingClientRect().right))"
    assert browser.execute_script(script) <= 380
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 380


def test_every_mark_shows_however_they_overlap(show_marked, browser):
    call = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'
    reply = f"😀 One two three four five. {call} Six."
    passages = {
        "repetition": reply,
        "self-correction": "two three",
        "doubt": "three four",
        "verification": 'five. <tool_call>{"name"',
    }
    show_marked(reply, [(label.replace("-", "_"), passage) for label, passage in passages.items()])
    assert {label: marked(browser, label) for label in passages} == passages
    assert texts(browser, ".tool-call") == [call]
    three = browser.find_element("css selector", "mark[title='self-correction, doubt, repetition']")
    assert three.value_of_css_property("box-shadow").count("rgb") == 2
    assert sorted(texts(browser, "#legend mark")) == sorted(passages)


def test_a_behaviour_in_plain_words_is_marked_filtered_and_visited(show_marked, browser):
    names = ["the model gives up", f'says "no_way" & {HOSTILE}', "found", "constructor"]
    show_marked("Aa. Bb. Cc. Dd. Ee.", [*zip(names, ["Aa.", "Bb.", "Cc.", "Dd."], strict=True), (names[1], "Ee.")])
    assert texts(browser, "#legend mark") == sorted(names)
    assert texts(browser, ".next") == ["Next highlight (5)"]
    choose(browser, "behaviour", names[1])
    browser.refresh()
    assert marked(browser, names[1]) == "Bb.Ee."
    for expected in ("Bb.", "Ee.", "Bb."):
        click(browser, ".next")
        assert texts(browser, "mark.current") == [expected]
    assert not texts(browser, "img, mark.found")


def test_a_mark_or_a_search_that_ends_inside_a_formula_leaves_it_whole(show_marked, browser):
    show_marked(r"So $\frac{1}{2}$ and \[\frac{3}{4}\] or $\frac{5}{6}$.", [("doubt", r"{2}$ and \[\frac{3")])
    browser.find_element("name", "search").send_keys("{5")
    assert texts(browser, ".rollout mfrac") == ["12", "34", "56"]
    assert marked(browser, "doubt") == "12 and 34"
    assert marked(browser, "search") == "56"


def test_prices_are_not_formulas(write, show, browser):
    formulas = {
        "It costs $5 and then $10.": [],
        "It costs $5, and the total ($) is more.": [],
        r"It costs 5$, then 10$, then 2$\pi$.": ["π"],
        "From $5-$.50, or 9 * $2 = $<<9*2=18>>18 and $<<2=2>>2.": [],
        r"It costs \$5, or \$x, in `$HOME/$USER`.": [],
        "It costs $5 each, so ($x$) is $2x + 1$.": ["x", "2x+1"],
        r"It costs $\$5$ or $5$, on the $n$th day.": ["$5", "5", "n"],
    }
    show(write("a.jsonl", [{"prompt": "Q", "completion": text} for text in formulas]))
    script = """return [...document.querySelectorAll('.episode')]
        .map(episode => [...episode.querySelectorAll('.formula')].map(e => e.textContent))"""
    assert dict(zip(formulas, browser.execute_script(script), strict=True)) == formulas


def test_a_wide_formula_wraps_or_else_scrolls_by_itself(show_marked, browser):
    terms = " + ".join(f"x_{{{n}}}" for n in range(40))
    resize(browser, PHONE)
    show_marked(f"$${terms}$$ and $$\\frac{{{terms}}}{{2}}$$", [("doubt", "and $$")])
    script = """return [...document.querySelectorAll('.episode .formula > span')].map(part => {
        part.scrollLeft = 1e6;
        return [part.scrollLeft, part.firstChild.getBoundingClientRect().right];
    })"""
    *wrapped, fraction = parts = browser.execute_script(script)
    assert len(wrapped) == 40
    assert not any(scrolled for scrolled, _ in wrapped)
    assert fraction[0] > 0
    assert max(right for _, right in parts) <= PHONE["width"]


def test_opening_folding_and_showing_more_keep_the_readers_place(write, show, browser):
    lines = [f"Line {n}." for n in range(300)]
    lines[150] = "Let me double-check that."
    show(write("a.jsonl", [{"prompt": f"Q{n}", "completion": "\n".join(lines)} for n in range(12)]))
    line = "mark[title*=verification]:not(#legend *)"
    click(browser, ".next")
    before = top(browser, line)
    click(browser, ".opener")
    assert top(browser, line) == pytest.approx(before, abs=2)
    browser.execute_script("document.querySelector('.current').classList.remove('current')")
    browser.execute_script("scrollBy(0, arguments[0] - 100)", before)
    click(browser, ".opener")
    assert top(browser, line) == pytest.approx(100, abs=2)

    click(browser, ".opener")
    browser.execute_script("document.getElementById('more').scrollIntoView()")
    before = top(browser, ".group:nth-child(10)")
    click(browser, "#more")
    assert top(browser, ".group:nth-child(10)") == pytest.approx(before, abs=2)
    assert (len(texts(browser, ".group")), len(texts(browser, ".episode.open"))) == (12, 1)


def test_a_filtered_reply_can_show_the_rest_of_its_group(write, show, browser):
    show(write("a.jsonl", [{"prompt": "Q", "correct": n == 4, "completion": str(n)} for n in (3, 4, 5)]))
    assert not texts(browser, ".rest")
    choose(browser, "verdict", "right")
    assert texts(browser, ".episode pre") == ["4"]
    click(browser, ".rest summary")
    assert eventually(lambda: texts(browser, ".rest .episode pre"), seconds=5) == ["3", "5"]


@pytest.mark.parametrize("names", [["b & c"], ["a", "b & c"]])
def test_a_link_shows_the_rollouts_of_its_own_run(write, show, browser, names):
    replies = ["Let me double-check that.", "It is 4."]
    show(*[write(f"{name}.jsonl", [{"prompt": name, "completion": text} for text in replies]) for name in names])
    link = browser.find_elements("css selector", "a[href$='behaviour=reflection']")[-1]
    for _ in range(2):  # the second time, the address does not change
        browser.execute_script("scrollTo(0, 0); arguments[0].click()", link)
        eventually(lambda: top(browser, "#filters") < WIDE["height"] - 100 and texts(browser, ".rest"), seconds=5)
        assert texts(browser, ".group pre") == ["b & c", replies[0]]
    go_to(browser, run="another")
    assert texts(browser, "#empty, .group") == ["No rollout in this page passes these filters."]


def test_a_link_to_a_task_shows_its_groups_in_order_of_step(write, show, browser):
    replies = {2: "Two.", 10: "Oops, I made a mistake.", 1: "One."}
    rows = [
        {"task_id": task, "step": step, "prompt": "Q", "completion": text}
        for step, text in replies.items()
        for task in (HOSTILE, "other")
    ]
    show(write("a.jsonl", rows), write("b.jsonl", rows[1::2]))
    go_to(browser, run="a.jsonl", task=HOSTILE)
    browser.refresh()
    assert texts(browser, ".episode pre") == [replies[step] for step in (1, 2, 10)]
    assert texts(browser, "#task-id") == [HOSTILE]
    click(browser, "#all-tasks")
    assert len(texts(browser, ".group")) == 6
    assert not browser.find_element("id", "chosen-task").is_displayed()
    go_to(browser, run="b.jsonl", task=HOSTILE)
    assert texts(browser, "#empty, .group") == [f"This page holds no group of task {HOSTILE} in b.jsonl."]


def test_a_retrys_discount_is_explained_beside_the_score(write, show, browser):
    retried = {"earlier_turns": [["15", "Try again."]], "completion": "12"}
    rows = [
        retried | {"tries": [False, True], "reward": 0.8},
        retried | {"tries": [False, False], "reward": 0.0},
        {"completion": "12", "tries": [True], "reward": 1.0},
    ]
    show(write("a.jsonl", [row | {"prompt": "Q"} for row in rows]))
    assert texts(browser, ".reward .discount") == [
        "It used 2 tries, so the last try's reward was multiplied once by retry.discount, giving 0.8."
    ]


def test_a_tap_reads_a_curve_until_the_next_tap_elsewhere(show, browser):
    from selenium.webdriver.common.actions.action_builder import ActionBuilder
    from selenium.webdriver.common.actions.pointer_input import PointerInput

    def tap(selector):
        target = browser.find_element("css selector", selector)
        browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", target)
        actions = ActionBuilder(browser, mouse=PointerInput("touch", "finger"), duration=0)
        actions.pointer_action.move_to(target).pointer_down().pointer_up()
        actions.perform()

    show(ROOT / "tests" / "fixtures" / "format-3")
    tap("figure svg")
    assert "step" in eventually(lambda: texts(browser, ".readout div"), seconds=5)[0]
    tap("figcaption")
    eventually(lambda: not texts(browser, ".readout div"), seconds=5)
