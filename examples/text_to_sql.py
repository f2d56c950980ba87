"""A text-to-SQL reward. The model's query runs in the sandbox, on a database that is built for each reply.

grpo-env audit --plugin examples/text_to_sql.py --environment shop
"""

import json
import re

import grpo_env
from grpo_env.sandbox import Sandbox

SCHEMA = "CREATE TABLE orders (customer TEXT, item TEXT, price INTEGER);"
ORDERS = [("Ada", "lamp", 30), ("Ada", "desk", 120), ("Ben", "lamp", 35), ("Cy", "pen", 2), ("Ben", "rug", 80)]
QUESTIONS = {
    "How many orders are there?": "SELECT COUNT(*) FROM orders",
    "What did Ada spend in all?": "SELECT SUM(price) FROM orders WHERE customer = 'Ada'",
    "Who has bought a lamp?": "SELECT customer FROM orders WHERE item = 'lamp'",
    "Which item cost the most?": "SELECT item FROM orders ORDER BY price DESC LIMIT 1",
}
PROGRAM = """
import json, sqlite3, sys
database = sqlite3.connect(":memory:")
database.execute(open("schema.sql").read())
database.executemany("INSERT INTO orders VALUES (?, ?, ?)", json.load(open("orders.json")))
print(sorted(map(repr, database.execute(sys.stdin.read()))))
"""


@grpo_env.verifier(in_host=True, concurrency=8)
class SameRows:
    """1 if the reply's query gives the rows that the gold query gives, in any order."""

    def __init__(self, sandbox: str | None = None) -> None:
        self._sandbox = Sandbox(sandbox)

    def __call__(self, completion: str, task: grpo_env.Task) -> grpo_env.Verdict:
        query = re.sub(r"```(?:sql)?", "", grpo_env.final_answer(completion))
        files = {"schema.sql": SCHEMA, "orders.json": json.dumps(ORDERS)}
        wanted, found = (self._sandbox.run(PROGRAM, text, files=files) for text in (task.answer, query))
        if wanted.failure:  # our fault, so it must not be a 0
            return grpo_env.Verdict.error(f"the gold query fails: {wanted.failure}")
        return grpo_env.Verdict(not found.failure and found.stdout == wanted.stdout, found.failure or found.stdout)

    def close(self) -> None:
        self._sandbox.close()


@grpo_env.environment
def shop() -> grpo_env.TaskSet:
    """Questions about a table of orders."""
    rows = [{"prompt": question, "answer": query} for question, query in QUESTIONS.items()]
    return grpo_env.TaskSet(rows, ["same_rows"], template=f"{SCHEMA}\n{{prompt}}\nReply with one SQL query.")
