from grpo_env import make
from tests import tiny
from tests.needs import ROOT

EXAMPLES = ROOT / "examples"


def test_text_to_sql(any_backend):
    with make("shop", plugin=EXAMPLES / "text_to_sql.py") as env:
        [task] = [task for task in (*env.tasks, *env.held_out) if "lamp" in task.text]
        right = "```sql\nSELECT customer FROM orders WHERE item LIKE 'l%' ORDER BY 1 DESC;\n```"
        rewards = env.score([right, "SELECT customer FROM orders", "DROP TABLE orders", "Ada and Ben"], [task] * 4)
    assert [each.score for each in rewards] == [1, 0, 0, 0]


def test_a_wrapper(model, tmp_path):
    env = make(tiny.PROMPTS, tiny.letters, plugin=EXAMPLES / "second_thoughts.py", wrapper="second_thoughts")
    assert all(
        "Are you sure?" in row["earlier_turns"][0][1] for row in tiny.train(model, tmp_path, env).load_rollouts()
    )
