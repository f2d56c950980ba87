import pytest

pytestmark = pytest.mark.slow


def test_a_large_report_is_small_and_says_what_it_sampled(cli, write, tmp_path):
    rows = [
        {"step": at // 40, "prompt": f"Q{at // 4}", "completion": " ".join(map(str, range(at, at + 400)))}
        for at in range(2400)
    ]
    cli("report", write("a.jsonl", rows))
    page = (tmp_path / "report.html").read_text()
    assert len(page) < 2_000_000
    assert "of 600 groups" in page
    assert "http" not in page.replace("http-equiv", "")
