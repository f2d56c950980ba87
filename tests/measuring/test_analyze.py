import json
import re

import pandas as pd
import pytest

import grpo_env
from tests.endpoints import endpoint

GIVES_UP = "the model gives up"
ROWS = [
    {"step": step, "prompt": f"Q{n}", "answer": "4", "completion": f"We add {n}. {ending}"}
    for step, ending in ((0, "The answer is 4."), (10, "Hmm, that can't be right. I give up."))
    for n in range(30)
]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def judge(body):
    numbers = re.findall(r"(?m)^(\d+)\. I give up", body["messages"][-1]["content"])
    return "<think>{}</think>" + json.dumps({"sentences": list(map(int, numbers))})


def test_rows_a_frame_and_a_file_give_what_the_command_gives(cli, write):
    file = write("a.jsonl", ROWS)
    command = cli("analyze", file)
    for source in (ROWS, pd.DataFrame(ROWS), file):
        found = grpo_env.analyze(source)
        assert repr(found) in command.err
        assert json.loads(json.dumps(found.rows)) == command.rows
    assert pd.DataFrame(found).set_index("behaviour").outcome["reflection"] == found["reflection"].outcome == "emerged"
    assert grpo_env.analyze(["Oops, I made a mistake.", "Four."])["self_correction"].share == 0.5


@pytest.mark.parametrize(("source", "cause"), [([], "no rows"), ([3], "item 1 is a int"), (ROWS[0], "not a dict")])
def test_what_is_no_traces_is_refused(source, cause):
    with pytest.raises(grpo_env.InputError, match=cause):
        grpo_env.analyze(source)


def test_a_notebook_shows_a_models_text_as_text():
    assert "<img" not in grpo_env.analyze(["<img src=x>"]).rows._repr_html_()


def test_workers_find_what_one_process_finds_and_a_plugin_stays_in_the_host():
    seen = []
    plugin = grpo_env.behaviour(name="mine")(lambda text: seen.append(text))
    filler = " ".join(f"We add {n} to it." for n in range(600))
    rows = [
        {"completion": f"{filler} The answer is {n}. Hmm, that can't be right. The answer is 4.", "answer": "4"}
        for n in range(60)
    ]
    alone, shared = (grpo_env.analyze(rows, workers=workers, plugin=plugin) for workers in (1, 2))
    assert alone.rows == shared.rows
    assert shared.summary.revisions == {"wrong_to_right": 59, "none": 1}
    assert len(seen) == 120


def test_a_behaviour_in_plain_words_gets_findings_curves_and_marks_and_is_paid_for_once(cli, write, tmp_path):
    with endpoint(judge) as server:
        found = grpo_env.analyze(ROWS, behaviour=GIVES_UP, judge=server.url, judge_model="m")
        flags = ["--behaviour", GIVES_UP, "--judge", server.url, "--judge-model", "m"]
        assert cli("report", write("a.jsonl", ROWS), *flags).status == 0
    assert len(server.requests) == len(ROWS)
    assert found[GIVES_UP].outcome == "emerged"
    assert [row.value for row in found.curves if row.measure == f"{GIVES_UP}/share"] == [0, 1]
    assert [span["text"] for span in found.rows[-1]["spans"] if span["behaviour"] == GIVES_UP] == ["I give up."]
    assert "The model gives up, share of traces" in (tmp_path / "report.html").read_text()


def test_a_long_trace_is_judged_whole():
    text = "".join(f"We add {n} to it. " for n in range(3000)) + "I give up."
    with endpoint(judge) as server:
        [row] = grpo_env.analyze([text], behaviour=GIVES_UP, judge=server.url, judge_model="m").rows
    assert [text[span["start"] :] for span in row["spans"] if span["behaviour"] == GIVES_UP] == ["I give up."]


@pytest.mark.parametrize("answer", ["no idea", '{"sentences": [99]}', '{"sentences": true}', (500, "down")])
def test_a_failure_of_the_judge_is_never_read_as_absent(answer):
    def fails_on(part):
        return endpoint(lambda body: answer if part in body["messages"][-1]["content"] else judge(body))

    with fails_on("We add 7.") as server:
        found = grpo_env.analyze(ROWS, behaviour=GIVES_UP, judge=server.url, judge_model="m")
    assert found[GIVES_UP].share == 1
    assert "Not measured in 2 of 60" in found[GIVES_UP].note
    with fails_on("We add") as server, pytest.raises(grpo_env.RunError, match="the judge failed on"):
        grpo_env.analyze(ROWS, behaviour=GIVES_UP, judge=server.url, judge_model="other")


def test_words_without_a_judge_are_refused(cli, write):
    cli("analyze", write("a.jsonl", ROWS), "--behaviour", GIVES_UP).assert_refused("--judge URL")


def test_a_weak_detector_is_off_by_default_and_carries_no_finding():
    assert "search_by_trial" not in grpo_env.analyze(ROWS).rows[0]["behaviours"]
    assert grpo_env.analyze(ROWS, behaviour="search_by_trial")["search_by_trial"].outcome == "unreliable detector"


@pytest.mark.parametrize("column", ["correct", "reward"])
def test_a_column_of_verdicts_is_no_gold_answer_and_a_missing_one_costs_only_its_row(column):
    rows = [{"completion": "It is 4.", column: each} for each in (1, 1, 1, 0, float("nan"))]
    assert grpo_env.analyze(rows).accuracy == grpo_env.analyze(pd.DataFrame(rows)).accuracy == 0.75
