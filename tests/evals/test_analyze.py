import http.server
import json

import pytest

import grpo_env
from tests import tiny
from tests.sandbox.test_lifetime import serving

DOUBTING = "The answer is 15. Hmm, that total can't be right. The answer is 12."


def test_rows_gain_the_contracts_columns(cli, write):
    first, second = cli(
        "analyze", write("a.jsonl", [{"completion": DOUBTING, "answer": 12, "mine": 1}, {"completion": "12"}])
    ).rows
    assert (first["mine"], first["reflection"], first["self_correction"], first["revision"]) == (
        1,
        True,
        False,
        "wrong_to_right",
    )
    assert [DOUBTING[span["start"] : span["end"]] for span in first["spans"]] == ["Hmm, that total can't be right."]
    assert (second["reflection"], second["revision"], second["spans"]) == (False, "none", [])


@pytest.mark.parametrize(("row", "kind"), [("Total,2,", "totals"), ("(text),[count],", "units")])
def test_a_spreadsheets_row_that_is_not_data_is_refused(cli, write, row, kind):
    file = write("a.csv", f"question,answer,completion\n1 + 1?,2,It is 2.\n{row}\n")
    cli("analyze", file).assert_refused("a.csv, line 3", f"a row of {kind}")


def test_a_folder_of_verl_rollouts_is_read_in_order_of_step(cli, write, tmp_path):
    for step, text in ((2, "It is 15."), (10, DOUBTING)):
        write(
            f"verl/{step}.jsonl",
            [{"input": f"Q{n}", "output": text, "gts": "12", "score": 0, "step": step} for n in range(30)],
        )
    result = cli("analyze", "verl", "--out", "out.jsonl", "--summary", "summary.json")
    assert "Step 10 against step 2" in result.out
    assert "reflection       emerged" in result.out
    assert json.loads((tmp_path / "summary.json").read_text())["accuracy"][1]["value"] == 0  # the file's own score
    cli("analyze", "verl", "--verifier", "math", "--summary", "scored.json")
    assert json.loads((tmp_path / "scored.json").read_text())["accuracy"][1]["value"] == 1


def test_a_named_verifier_scores_a_run_anew(cli, model, tmp_path):
    tiny.train(model, tmp_path / "run")
    cli("report", "run", "--verifier", "regex", "--option", "regex.pattern=^")
    page = (tmp_path / "run" / "report.html").read_text()
    assert '"verdict":"right"' in page
    assert '"verdict":"wrong"' not in page


def test_trls_thinking_and_lists_of_completions_are_read(cli, write):
    message = {"role": "assistant", "reasoning_content": DOUBTING, "content": "12"}
    rows = [{"completion": [message]}, {"completion": json.dumps([message])}, {"completions": ["12", DOUBTING]}]
    assert [row["reflection"] for row in cli("analyze", write("a.jsonl", rows)).rows] == [True, True, False, True]


@pytest.mark.parametrize(
    "text",
    [
        "Подождите, я ошибся. Давайте проверим ещё раз, ответ будет 12.",
        "Espera, me equivoqué en la suma. Entonces la respuesta es 12.",
        "待ってください、計算を間違えました。答えは12です。",
    ],
)
def test_another_language_is_not_measured(cli, write, text):
    result = cli("analyze", write("a.jsonl", [{"completion": text}]))
    assert result.rows[0]["reflection"] is None
    assert "reflection       not measured" in result.err


def test_chinese_is_measured_and_so_is_mixing(cli, write):
    texts = [
        "三乘四是十五。不对，我刚才算错了。应该是十二。",
        "We add the three of them to the total. 所以答案是十二。",
    ]
    rows = cli("analyze", write("a.jsonl", [{"completion": text} for text in texts])).rows
    assert [(row["self_correction"], row["behaviours"]["language_mixing"]) for row in rows] == [(True, 0), (False, 1)]


def test_tasks_that_share_a_prompt_stay_distinct(cli, write):
    rows = [{"step": s, "task_id": n, "prompt": "Guess.", "completion": "5"} for s in (0, 1) for n in range(24)]
    assert "on the same 24 problems" in cli("analyze", write("a.jsonl", rows)).err


def test_a_plugin_adds_a_detector_and_a_broken_one_is_not_read_as_absent(cli, write):
    source = "import re, grpo_env\n@grpo_env.behaviour\ndef sighs(text):\n    return re.finditer('Hmm', text)\n"
    plugin = write("mine.py", source + "@grpo_env.behaviour\ndef broken(text):\n    return 1 / 0\n")
    result = cli("analyze", write("a.jsonl", [{"completion": DOUBTING}]), "--plugin", plugin)
    assert (result.rows[0]["behaviours"]["sighs"], result.rows[0]["behaviours"]["broken"]) == (1, None)
    assert "'broken' is not measured" in result.err


def test_the_judge_reports_agreement_and_counts_its_failures(cli, write, monkeypatch):
    keys = []

    class Endpoint(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            text = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]["content"]
            keys.append((self.path, self.headers["Authorization"]))
            labels = (
                "no idea"
                if text == "confusing"
                else json.dumps({"reflection": text != "plain", "self_correction": False})
            )
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": f"```json\n{labels}\n```"}}]}).encode())

        def log_message(self, *_):
            pass

    monkeypatch.setenv("GRPO_ENV_JUDGE_KEY", "key")
    rows = write("a.jsonl", [{"completion": text} for text in (DOUBTING, "plain", "plain", "subtle", "confusing")])
    with serving(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Endpoint)) as server:
        flags = ["--judge", f"http://127.0.0.1:{server.server_port}/v1", "--judge-model", "m"]
        result = cli("analyze", rows, *flags)
    assert "labelled 4 traces; 1 failed" in result.err
    assert "reflection: agreement 75%, Cohen's kappa 0.50" in result.err
    assert "reflection, corrected by the judge, all traces: 46.7%" in result.err
    assert set(keys) == {("/v1/chat/completions", "Bearer key")}


def test_reasoning_models_stand_apart_from_plain_ones(cli, data, tmp_path):
    cli("analyze", data / "traces" / "traces.jsonl", "--group-by", "model", "--summary", "summary.json")
    shares = {
        name: row["reflection"] for name, row in json.loads((tmp_path / "summary.json").read_text())["by_label"].items()
    }
    assert min(shares[name] for name in ("DeepSeek-R1", "QwQ-32B", "LIMO")) > 0.8
    assert max(share for name, share in shares.items() if "Instruct" in name) < 0.3


def test_a_list_of_scores_goes_with_its_completions_in_any_case(cli, write, tmp_path):
    row = {"prompt": "What is 2 + 2?", "completions": ["It is 4.", "It is 5."], "Rewards": [1, 0]}
    cli("analyze", write("rows.jsonl", [row]), "--out", tmp_path / "out.jsonl")
    assert [json.loads(line)["Rewards"] for line in (tmp_path / "out.jsonl").read_text().splitlines()] == [1, 0]


def test_a_row_of_dashes_is_no_trace_and_accuracy_says_what_it_leaves_out(cli, write):
    rows = "prompt,answer,completion\n1 + 1?,2,It is 2.\n2 + 2?,n/a,It is 4.\n"
    assert "without 1 that have no verdict" in cli("analyze", write("rows.csv", rows)).err
    cli("analyze", write("units.csv", rows + ",-,\n")).assert_refused("line 4", "row of units")


@pytest.mark.parametrize(("column", "flags"), [("Global Step", ()), ("round", ("--step-column", "round"))])
def test_the_step_may_have_another_name(cli, write, column, flags):
    rows = [{"prompt": f"Q{n}", "completion": "It is 4.", column: step} for step in (0, 100) for n in range(4)]
    assert "one step only" not in cli("analyze", write("log.jsonl", rows), "--out", "a.jsonl", *flags).out
    assert ("--step-column" in cli("analyze", "log.jsonl", "--out", "a.jsonl").out) == bool(flags)


def test_a_reply_in_a_chat_log_is_not_its_own_gold_answer():
    chat = [{"role": "user", "content": "What is 2 + 2?"}, {"role": "assistant", "content": "5"}]
    assert "no accuracy" in str(grpo_env.analyze([{"messages": chat}], completion_column="messages"))


@pytest.mark.parametrize("completion", ["12", [{"role": "assistant", "content": "12"}]])
def test_a_column_that_may_hold_the_thinking_is_neither_read_nor_left_out_unasked(cli, write, completion):
    log = write("log.jsonl", [{"prompt": "Q", "Reasoning": DOUBTING, "completion": completion}])
    cli("analyze", log).assert_refused("'Reasoning'", "--thinking-column")
    assert cli("analyze", log, "--thinking-column", "reasoning").rows[0]["reflection"]
    assert not cli("analyze", log, "--thinking-column", "none").rows[0]["reflection"]


def test_changes_of_answer_with_no_gold_answer_give_no_rate():
    rows = [
        {"step": step, "prompt": f"Q{n}", "completion": DOUBTING if step and n % 2 else "The answer is 12."}
        for step in (0, 10)
        for n in range(30)
    ]
    assert "wrong_to_right   not measured. 15 traces change their answer" in str(grpo_env.analyze(rows))
    assert "wrong_to_right   emerged" in str(grpo_env.analyze([row | {"answer": 12} for row in rows]))
