"""Answer revision: did the first answer that a trace committed to differ from its last, and which was right?

Wording only finds the places where an answer is given. The environment's own verifier says whether each is right, and
whether two wrong ones are the same, so `45` and `27 + 18 = 45` are never a revision.
"""

import dataclasses
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from grpo_env.evals.detectors.reflection import reflection
from grpo_env.rewards.call import Pair
from grpo_env.rewards.verdict import Verdict
from grpo_env.runs.records import Revision
from grpo_env.task import Task

Scorer = Callable[[Sequence[Pair]], list[Verdict]]

_SENTENCE = re.compile(r"(?:[^.?!\n]|[.?!](?![\s\"*]|$)){1,800}[.?!]*")
_FIELD = re.compile(r'"(?:final_)?answer"\s*:\s*(?:"([^"\n]{1,200})"|(-?[\d.]+))|<answer>\s*([^<]{1,400}?)\s*</answer>')
_STATED = re.compile(
    r"(?i)(?:\banswer(?: (?:is|should be|must be|has to be|will be)|\**:)|\b(?:initial|first|earlier|"
    r"previous) answer was)"
    r"[\s:*]*(?=[-\d$\\(]|\w+\W*$)(?!\d+[- ](?:digit|decimal))"
)
_CONDITIONAL = re.compile(
    r"(?i)\b(?:if|assuming|suppos\w+|alternatively|maybe|perhaps|might|would|could|whether|unless|example|not|expect\w*)\b|n't|\?"
)
_CONCLUDING = re.compile(
    r"(?i)(?:^\W*|, (?=so ))(?:therefore|thus|hence|so|finally|in total|that (?:gives|makes|means)|i get)\b"
)
_RETRACTING = re.compile(r"(?i)\W*(?:however|but|wait|hmm+|no|oops|actually)\b")
_REPLACING = re.compile(r"(?i)\W*(?:no|actually|oops|sorry|wait, no)\b.*\b(?:is|be|it's)\W+-?\d[\d,./]*\W*$")
_GRAMMAR_WORDS = frozenset("so thus therefore hence then the an is are be would will should must has have i we".split())  # noqa: SIM905
_WORKING = re.compile(r"(?i).*(?:=|≈|\bwhich (?:is|equals|gives)\b|\bequals\b)")
_CODE = re.compile(r"```(?:python|py)\n(?:(?!```).)*?^def (\w+).*?```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Commitment:
    at: int
    text: str
    is_bare: bool = False  # only the answer, not a sentence that holds it

    def forms(self) -> list[str]:
        """The ways to put it to a verifier, which may demand one."""
        bare = [self.text] if self.is_bare else re.findall(r"-?\d[\d,./]*\d|\d", self.text)
        wrapped = [f"<answer>{bare[0]}</answer>", f"\\boxed{{{bare[0]}}}"] if len(bare) == 1 else []
        return [*wrapped, self.text] if self.is_bare else [self.text, *wrapped]


def commitments(text: str) -> list[Commitment]:
    """The answers that a trace gives, in order. Hypotheticals and boxed steps on the way are not answers."""
    functions = list(_CODE.finditer(text))
    if len(versions := [f for f in functions if f[1] == functions[-1][1]]) > 1:
        return [Commitment(block.start(), block[0]) for block in versions]
    found = [
        Commitment(field.start(), next(filter(None, field.groups())), is_bare=True) for field in _FIELD.finditer(text)
    ]
    plain = _FIELD.sub(lambda field: " " * len(field[0]), text)
    plain = re.sub(r"</?think>|\\n(?![a-z])", lambda mark: "\n" * len(mark[0]), plain)  # offsets stay as they are
    sentences = [sentence for sentence in _SENTENCE.finditer(plain) if re.search(r"\w", sentence[0])]
    last_box, thinking_ends = plain.rfind("\\boxed"), text.rfind("</think>")
    for at, sentence in enumerate(sentences):
        words, following = sentence[0], sentences[at + 1 : at + 3]
        is_conclusion = bool(_CONCLUDING.search(words)) and bool(re.search(r"\d", words))
        is_retracted = (is_conclusion or "\\boxed" in words) and _retracts(following)
        if sentence.start() <= last_box < sentence.end():
            found.append(Commitment(sentence.start(), words))
        elif _CONDITIONAL.search(words.partition(", but")[0]):
            continue
        elif "\\boxed" in words:
            after_heading = at > 0 and "answer" in sentences[at - 1][0].lower()
            if (
                is_retracted
                or after_heading
                or "answer" in words.lower()
                or _ends_thinking(sentence, following, thinking_ends)
            ):
                found.append(Commitment(sentence.start(), words))
        elif stated := _STATED.search(words):
            value = _WORKING.sub("", words[stated.end() :].partition(", but")[0]).strip(' .*",`')
            if re.search(r"\d", value) or len(value.strip("()")) == 1:
                found.append(Commitment(sentence.start(), f"The answer is {value}."))
        elif (is_conclusion and is_retracted and _is_final(words)) or (
            is_conclusion
            and _ends_thinking(sentence, following, thinking_ends)
            and _is_dropped(words, plain[thinking_ends:])
        ):
            found.append(Commitment(sentence.start(), words))
    found += _restatements(sentences)
    found.sort(key=lambda commitment: commitment.at)
    return found + _closing(found[-1], sentences, plain, thinking_ends) if found else []


def _restatements(sentences: Sequence[re.Match[str]]) -> list[Commitment]:
    """A conclusion that is doubted, and that the trace's last sentence draws again about the same thing."""
    if not sentences or not re.search(r"\d", (last := sentences[-1])[0]):
        return []
    for at, sentence in enumerate(sentences[:-2]):
        words = sentence[0]
        if not _CONCLUDING.match(words) or len(re.findall(r"\d[\d,./]*", words)) != 1 or re.search(r"\?|\bif\b", words):
            continue
        is_same_subject = set() < _subject(words) <= _subject(last[0]) and len(_subject(last[0]) - _subject(words)) < 3
        if is_same_subject and any(
            reflection(each[0]) or _RETRACTING.match(each[0]) for each in sentences[at + 1 : -1][:2]
        ):
            return [Commitment(each.start(), each[0]) for each in (sentence, last)]
    return []


def _subject(sentence: str) -> set[str]:
    return set(re.findall(r"(?<![\\a-z])[a-z]+", sentence.lower())) - _GRAMMAR_WORDS


def _closing(last: Commitment, sentences: Sequence[re.Match[str]], text: str, thinking_ends: int) -> list[Commitment]:
    """An answer that ends the trace without calling itself one, after a doubt about the last that did."""
    for sentence in reversed(sentences[-2:]):
        words, start = sentence[0], sentence.start()
        if start <= last.at or not re.search(r"\d", words):
            continue
        is_bare_reply = last.at < thinking_ends < start and not re.search(r"[A-Za-z]", words)
        is_concluding = _CONCLUDING.match(words) and not _CONDITIONAL.search(words)
        if _REPLACING.match(words) or ((is_bare_reply or is_concluding) and reflection(text[last.at : start])):
            return [Commitment(start, words)]
    return []


def _retracts(following: Sequence[re.Match[str]]) -> bool:
    if not following or not _RETRACTING.match(following[0][0]):
        return False
    return any(span.kind != "verification" for sentence in following for span in reflection(sentence[0]))


def _ends_thinking(sentence: re.Match[str], following: Sequence[re.Match[str]], thinking_ends: int) -> bool:
    return sentence.end() <= thinking_ends and (not following or following[0].start() >= thinking_ends)


def _is_final(conclusion: str) -> bool:
    """A doubted "so 3 × 4 = 13" may be only a step. It is an answer if it names what was asked for."""
    return bool(re.search(r"(?i)\b(?:final|total|result|answer|minimum|maximum|there are|i get)\b", conclusion))


def _is_dropped(conclusion: str, reply: str) -> bool:
    """Whether the reply after the thinking ends on a number that the thinking's conclusion does not have."""
    ours, theirs = (
        re.findall(r"\d+(?:\.\d*[1-9])?", re.sub(r"[,{}]|\\!|\.0+\b", "", part)) for part in (conclusion, reply)
    )
    return bool(theirs) and theirs[-1] not in ours


def revisions(texts: Sequence[str], tasks: Sequence[Task], score: Scorer) -> list[Revision]:
    """The verifier is asked only about the traces whose first and last answers are spelled differently."""
    ends = {
        at: (found[0], found[-1])
        for at, found in enumerate(map(commitments, texts))
        if found and found[0].text != found[-1].text
    }
    verdicts = iter(_best([(commitment, tasks[at]) for at, pair in ends.items() for commitment in pair], score))
    results: list[Revision] = ["none"] * len(texts)
    undecided: dict[int, tuple[Commitment, Task]] = {}
    for at, (earlier, later) in ends.items():
        first, last = next(verdicts), next(verdicts)
        if first.passed != last.passed:
            results[at] = "wrong_to_right" if last.passed else "right_to_wrong"
        elif not first.passed:
            results[at] = "wrong_to_wrong" if first.status == last.status == "scored" else "unknown"
            undecided[at] = (later, dataclasses.replace(tasks[at], answer=first.extracted or earlier.text))
    for at, same in zip(undecided, _best(list(undecided.values()), score), strict=True):
        if same.passed:
            results[at] = "none"
    return results


def between_tries(tries: Sequence[bool]) -> Revision:
    return "wrong_to_right" if tries[-1] else "wrong_to_wrong"


def _best(asked: Sequence[tuple[Commitment, Task]], score: Scorer) -> list[Verdict]:
    verdicts = iter(score([(form, task) for commitment, task in asked for form in commitment.forms()]))
    groups = [[next(verdicts) for _ in commitment.forms()] for commitment, _ in asked]
    return [max(group, key=lambda verdict: (verdict.passed, verdict.extracted is not None)) for group in groups]
