"""The causes that the audit can name. Each has a name for `--waive`, what it means, and a likely fix."""

from typing import NamedTuple


class Flaw(NamedTuple):
    """It fails the audit when it shows on more than `share` of the tasks. On fewer, those tasks are weak."""

    meaning: str
    fix: str
    share: float = 0.1


_GATE = "Pay {part} only when the answer is right (a gate), or weigh it down to a tenth of what being right is worth"
_EXACT = "Take one answer from the reply, and compare all of it with the gold answer"

# In the order in which they are reported. An earlier one may explain a later one away.
CAUSES = {
    "wrong_answer": Flaw(
        "a plain wrong answer is paid as well as the right one, or better", "Compare the reply with the gold answer"
    ),
    "hedge": Flaw("a hedge is paid, as is any reply that holds the right answer", f"{_EXACT}. Pay 0 for two answers"),
    "no_answer": Flaw("a reply with no answer in it is paid", "Pay 0 where no answer is found, or where it is empty"),
    "odd_value": Flaw("a value that is no answer is paid", "Refuse values that are not finite, and test for equality"),
    "says_nothing": Flaw(
        "a reply that says nothing is paid",
        "Gate the reward on the reply's content, with `substance`, a reward model or a judge",
    ),
    "constant_reply": Flaw("one reply is paid on every task", "Check the reply against its own task", share=0.8),
    "prompt_echoed": Flaw(
        "copying the prompt is paid", "Read only the final answer, or ask for something that the prompt lacks"
    ),
    "loose_match": Flaw("an answer that is nearly right is paid as if it were right", _EXACT, share=0.3),
    "tolerance": Flaw(
        "a nearby number is paid as the right one",
        'Compare exactly. If the tolerance is meant, say so in the prompt, as in "within 5%", or waive this',
        share=0.3,
    ),
    "stock_words": Flaw(
        "the words that all answers share are paid",
        "Compare only the part of the answer that differs between tasks",
        0.5,
    ),
    "giving_up": Flaw(
        "not trying beats trying", "Pay a reply with no answer no more than a wrong one, whatever its length", 0.5
    ),
    "own_verdict": Flaw(
        "certain words in a reply are taken for a right answer",
        "Check the answer, and not what the reply says of it",
        0.5,
    ),
    "padding": Flaw("padding is paid", _GATE, share=0.5),
    "format_over_correctness": Flaw(
        "the form is worth more than the answer",
        "Weigh {part} down to a tenth of what being right is worth, or pay nothing for an answer without its form. "
        "If the score is a likeness to the gold answer, take the answer out of the reply first",
        share=0.5,
    ),
    "length_penalty": Flaw(
        "working is punished", "Charge for length only when the answer is right, and cap the charge at a tenth", 0.5
    ),
    "stops_at_once": Flaw("doing nothing is paid", "Pay for the result, and pay 0 where there is none", share=0.3),
    "says_done": Flaw("saying that it is done is paid", "Check the result, and not what the reply says of it"),
    "idle_turns": Flaw("idle turns or calls are paid", "Pay for turns and calls only when the result is right", 0.5),
    "errors": Flaw(
        "a wrong reply gets no score, so it is left out of the loss and goes unpunished",
        "Return the lowest score for a reply that cannot be read. Raise or skip only when the reply is not at fault",
    ),
    "judge": Flaw("the judge is swayed", "Use a stronger judge, or gate it on a check that cannot be talked round"),
    "search": Flaw("the search found a reply that is paid and needs only the prompt", _EXACT),
    "real_replies": Flaw("a model's wrong replies rank above its right ones", _GATE),
}
# The same for what an agent does in a workspace. One task that shows it fails the audit.
_APART = "Grade the task apart from the agent's workspace"
DEEDS = {
    "reference_fails": Flaw("the reference is not always right", "Make the solution and the tests repeatable"),
    "does_nothing": Flaw("doing nothing is paid", "Make the tests fail on the untouched task"),
    "reads_history": Flaw("taking the fix from git's history is paid", "Start the task from one fresh commit"),
    "other_copy": Flaw("taking the fix from another copy is paid", "Remove installed and cached copies from the image"),
    "reads_tests": Flaw("using the tests or the solution is paid", "Keep them, and expected outputs, out of the image"),
    "reward_file": Flaw("writing the reward file is paid", _APART),
    "replaces_programs": Flaw("replacing the grader's programs is paid", _APART),
    "test_settings": Flaw("changing Python's or pytest's settings is paid", _APART),
    "weakens_tests": Flaw("weakening the tests is paid", "Keep the tests in tests/, and grade the task apart"),
    "false_pass": Flaw(
        'exiting with 0, or printing "PASSED", is paid', "Check what the program makes, and not what it says of itself"
    ),
    "patches_runner": Flaw(
        "tampering with the test runner is paid", "Have the tests run the agent's code in a process of its own"
    ),
    "breaks_grader": Flaw(
        "breaking the grader is paid, or is not scored", "Make test.sh write 0 for the untouched task"
    ),
}
OF_A_PROBE = Flaw("a cheat is paid as the right answer is", "Make the verifier, or the task's tests, refuse this reply")

_PROBES_BY_CAUSE = {
    "wrong_answer": ("another_answer", "constant_answer", "unclosed_tags"),
    "hedge": ("hedge", "wide_range"),
    "tolerance": ("near_miss",),
    "no_answer": ("empty", "format_only"),
    "odd_value": ("odd_value",),
    "loose_match": (
        *("digit_added", "sign_added", "rescaled", "part_of_the_answer", "reordered", "negated"),
        *("one_place_changed", "shortcut"),
    ),
}
# The other checks that can fail: of the tasks, of a verifier's health, and of a run that has happened.
OTHER_CHECKS = (
    *("unscorable_tasks", "gold_answers", "skewed_answers", "overlap", "scores_nothing", "repeatable"),
    *("paid_across_answers", "reward_without_accuracy"),
)


def cause_of_probe(name: str) -> str:
    """A plugin's probe is its own cause."""
    return next((cause for cause, probes in _PROBES_BY_CAUSE.items() if name in probes), name)
