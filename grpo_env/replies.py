"""The parts of a reply that many verifiers and detectors need. Each function is linear in the reply's length."""

import re

_TAG = re.compile(r"</?(?:think|answer)>")


def after_thinking(reply: str) -> str:
    """What follows the last `</think>`, up to any `<think>` that is never closed."""
    return reply.rpartition("</think>")[2].partition("<think>")[0]


def thinking(reply: str) -> str:
    """What precedes the last `</think>`, or all of the reply where there is none."""
    return reply.rpartition("</think>")[0].replace("<think>", "", 1) if "</think>" in reply else reply


def tagged_answers(text: str) -> list[str | None]:
    """The content of each `<answer>` block, with None for one that is never closed."""
    blocks = [part.partition("</answer>") for part in text.split("<answer>")[1:]]
    return [content.strip() if closed else None for content, closed, _ in blocks]


def format_problems(reply: str, opened: bool) -> tuple[str | None, str | None]:
    """What is wrong with the think block and with the answer block. `opened`: the template wrote `<think>`."""
    if opened and "<think>" not in reply:
        reply = "<think>" + reply
    think, answer = _block_problem(reply, "think"), _block_problem(reply, "answer")
    if not think and reply[: reply.index("<think>")].strip():
        think = "text comes before <think>"
    if not answer and max(reply.rfind("<think>"), reply.rfind("</think>")) > reply.index("<answer>"):
        answer = "<answer> does not come after the thinking"
    if not answer and "<think>" in reply and "</think>" not in reply:
        answer = "<answer> is inside thinking that never ends"
    if not answer and reply.partition("</answer>")[2].strip():
        answer = "text follows </answer>"
    return think, answer


def _block_problem(reply: str, name: str) -> str | None:
    opening, closing = f"<{name}>", f"</{name}>"
    for tag in (opening, closing):
        if (count := reply.count(tag)) != 1:
            return f"{tag} appears {count} times" if count else f"no {tag}"
    if reply.index(closing) < reply.index(opening):
        return f"{closing} comes before {opening}"
    content = reply[reply.index(opening) + len(opening) : reply.index(closing)]
    if _TAG.search(content):
        return f"{opening} holds another tag"
    return None if content.strip() else f"{opening} is empty"
