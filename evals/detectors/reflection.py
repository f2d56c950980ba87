"""Detects reflection and self-correction from their grammar, with no model.

Reflection is the writer turning back on its own earlier work. So a cue is a verb of checking or doubting together
with something that points back: "again", "my", "earlier", the name of a piece of work. "Wait 5 minutes" and a first
"check whether 7 divides n" have no such pointer. Self-correction is saying, without a hedge, that such work was wrong.
"""

import functools
import re
from collections.abc import Iterator

from grpo_env.evals.detectors.spans import Span
from grpo_env.registry.hooks import behaviour

_PARTS = {
    # Something that the writer has produced.
    "WORK": r"(?:answers?|results?|solutions?|(?:re)?calculations?|computations?|arithmetic|math|algebra|reasoning|"
    r"logic|"
    r"work(?:ing)?|steps?|approach(?:es)?|methods?|assumptions?|interpretation|derivation|simplification|set-?up|"
    r"conclusion|counts?|counting|analysis|thoughts?|thinking|understanding|attempt|formula|signs?|addition|"
    r"subtraction|multiplication|division|code|claim|argument|guess|idea)",
    "EARLIER": r"(?:earlier|previous(?:ly)?|initial(?:ly)?|original(?:ly)?|prior|above|before|first)",
    "FAULT": r"(?:mistakes?|errors?|miscalculations?|misunderstanding|misinterpretation|misstep|oversight|flaw|slip|"
    r"typo|bug|confusion)",
    "WRONG": r"(?:wrong|incorrect|flawed|mistaken|faulty|erroneous|invalid|off\b(?! (?:the|of|to))|not (?:quite |"
    r"entirely )?(?:right|correct|accurate|valid))",
    "ERRED": r"(?:mis(?:read|calculat|count|interpret|underst|appl|assign|stat|plac|label|judg|took|step|comput|cop|"
    r"ident|remember|wrote|spoke|led)\w*|"
    r"mess(?:ed|ing) (?:\w+ )?up|mix(?:ed|ing) (?:\w+ )?up|screwed up|slipped|erred|goofed|overlook\w+|forg[oe]t\w*|"
    r"miss(?:ed|ing)|"
    r"(?:over|under|double)[- ]?count(?:ed|ing)|(?:had|got|have|wrote|read) (?:\w+ ){1,3}(?:backwards?|reversed|"
    r"the wrong way)|(?:used|took|wrote|picked|applied|had|using) the wrong|left out|failed to (?:account|consider|"
    r"notice)|"
    r"did(?:n't| not) (?:account|consider|notice|reali[sz]e|carry)|jumped the gun|spoke too soon|confus(?:ed|ing)|"
    r"neglected|skipped|overcomplicat\w+|overthink\w+|"
    r"went wrong|"
    r"(?:did|doing|done|got) (?:\w+ ){1,3}(?:wrong|incorrectly)|(?:mistakenly|incorrectly|wrongly) \w+|"
    r"(?:made|make|making) (?:an?|any|some|the) (?:\w+ )?(?:mistake|error|miscalculation|slip)s?)",
    "LET": r"(?:let me|let's|let us|i(?:'ll| will| should| can| could| must| need to| want to| have to|'d better|"
    r" better)|"
    r"we (?:should|can|could|must|need to|will)|we'll|need to|time to|better to|worth)(?: (?:just|also|now|quickly|"
    r"carefully|still|first|try to|try|go ahead and))*",
    "CHECK": r"(?:check|verify|confirm|validate|test|review|inspect)(?:ing)?",
    "AGAIN": r"(?:again|once more|one (?:more|last|final) time|a second time|another time|afresh|from scratch)",
    "OTHER": r"(?:another|a different|an alternat(?:iv)?e|some other|any other|a second|a new|a better)(?: \w+)?",
    "WAY": r"(?:way|approach|method|angle|perspective|strategy|route|interpretation|tack|idea|technique)",
    "MAYBE": r"(?:maybe|perhaps|possibly|unless|in case|what if|whether|if|might|may|could|chance|possib\w+|wonder|"
    r"did|am|have|suppose)",
    "THAT": r"(?:that|this|it|which|these|those|everything|all)",
    "GAP": r"[^.?!\n]{0,60}?",
}


def _grammar(*patterns: str) -> re.Pattern[str]:
    joined = "|".join(patterns)
    return re.compile(rf"\b(?=[a-z][a-z'-]|i |i'm)(?:{re.sub('[A-Z]{3,}', lambda part: _PARTS[part[0]], joined)})")


_DOUBT = _grammar(
    r"(?:i|we)(?:'m|'ve|'re| am| are| was| were| have| had)?(?: (?:must|might|may|could|probably|just|somehow|have|be|"
    r"been))* ERRED",
    r"(?:there(?:'s| is| was| were| are)?|be|been) (?:(?:seems|appears) to (?:be|have been) )?(?:an?|some|any|"
    r"no) (?:\w+ )?(?:FAULT|discrepancy|inconsistency)\b(?! (?:of|term|bar|message|rate))",
    r"(?:my|our) (?:\w+ )?FAULT|FAULT (?:somewhere|here|earlier|above|in (?:my|our|the (?:\w+ )?WORK))",
    r"THAT (?:\w+ ){0,2}?(?:can'?t|cannot|can not|couldn't) be (?:right|correct|true|the answer)",
    r"(?:doesn't|does not|don't|didn't) (?:quite |really )?(?:(?:seem|look|sound|feel) (?:quite )?(?:right|correct|"
    r"possible|reasonable|to (?:work|help))|make (?:\w+ )?sense|add up(?! to))",
    r"makes? (?:no|little) sense",
    r"(?:did|have) i (?:\w+ ){2,}GAP\?",
    r"is (?:that|this|it) (?:really|actually|truly|even|indeed)\b GAP\?|is that (?:the \w+ )?[-\d][^.\n]{0,20}\?",
    r"(?:wait|hmm+),? but (?:that|this|then)\b",
    r"(?:wait|hmm+|but),? (?:that|this)(?:'s| is| seems) (?:impossible|absurd|not possible|(?:way |far )?too \w+)",
    r"looking back|in hindsight|(?:now|come) (?:that i|to) think (?:about|of) it",
    r"i (?:doubt|have (?:my |some )?doubts|don't trust|(?:am|'m) second-guessing)\b",
    r"(?:seems?|looks?|sounds?|feels?) (?:a (?:bit|little) |rather |way |kind of |quite )?(?:WRONG|odd|strange|weird|"
    r"suspicious|fishy|contradictory|inconsistent|too \w+)",
    r"something(?:'s| is| went| must be| seems| feels| might be) (?:WRONG|amiss)",
    r"that's (?:odd|strange|weird|suspicious|confusing|a problem)",
    r"(?:is|was) (?:that|this|it|my \w+) (?:really |actually |even )?(?:right|correct|true|ok(?:ay)?|"
    r"so)\b[^.\n]{0,20}\?",
    r"am i (?:sure|right|wrong|correct)",
    r"or is it\b",
    r"did i (?:\w+ ){1,5}(?:right|correctly|properly)",
    r"(?:i'm|i am) (?:not (?:so |entirely |quite )?(?:sure|certain|confident|convinced) (?:about |by |of )?(?:that|"
    r"this|my|"
    r"if (?:that|this|i|my))|(?:getting |a bit )?confused)",
    r"MAYBE GAP(?:(?:my|our|this|that|the) (?:\w+ )?)?WORK (?:is|was|are|were|be) WRONG",
    r"(?:but |no,? |oh,? |hmm+,? )wait[,.!:—-](?! (?:so|the (?:problem|question)|maybe|is|does|if)\b)",
    r"wait(?: a (?:minute|second|moment|sec))[,.!]",
    r"hold on\b(?! to)",
    r"hang on\b(?! to)",
    r"wait[,.!]? (?:no|nope|actually|that|did i|am i)\b",
    r"on second thought",
    r"(?:contradicts|conflicts with|differs from|different from|doesn't match|does not match) (?:what i|(?:my|our|"
    r"the) EARLIER WORK)",
    r"(?:but|wait,?) EARLIER,? (?:i|we)\b|EARLIER,? (?:i|we) (?:thought|got|said|had|assumed)",
)
_VERIFICATION = _grammar(
    r"(?:double|triple|cross|sanity|spot)[- ]?(?:check|verif)\w*\b(?! your)",
    r"re-?(?:check|verif|calculat|comput|examin|evaluat|confirm|count\b|read|trac|assess|deriv|inspect)\w*",
    r"LET (?:verify|confirm|validate)\b",
    r"(?:plugg|substitut)ing (?:\w+ ){0,3}back(?: in)?:",
    r"LET (?:make|be) (?:\w+ )?(?:sure|certain)",
    r"LET ensure (?:that )?(?:i|we|my|there)\b",
    r"LET CHECK(?:[.:]|,? (?:that|this|it|these)(?:[.:,]| (?:way|by|with|using|in|against|is|makes|works|once))|"
    r" (?:by|with|using|via|against)\b| (?:each|all|every|both|the|my|our|this|these|that) (?:\w+ )?WORK)",
    r"LET CHECK (?:if|whether|that|for) (?:i|we|my|there(?:'s| is| are) (?:OTHER|any)|any FAULT|"
    r"THAT (?:\w+ )?(?:makes sense|is (?:right|correct)|works|holds|adds up|satisfies))",
    r"LET GAP(?:AGAIN|to (?:make|be) (?:\w+ )?(?:sure|certain|safe|thorough))",
    r"(?:CHECK|go(?:ing)? (?:over|through)|read(?:ing)?|look(?:ing)?|think(?:ing)?) (?:\w+ ){0,3}AGAIN",
    r"(?:just|but) to (?:make sure|be (?:\w+ )?(?:sure|certain|safe|thorough))",
    r"to be (?:\w+ )?(?:sure|certain|thorough|safe)[,.]",
    r"to (?:verify|confirm|check)(?: (?:this|that|it|(?:my|our|the) WORK))?[,.:]",
    r"(?:verification|(?:quick|final) check|as a check)\b",
    r"(?:verifying|checking) (?:the|my|our) WORK",
    r"(?:make|making) sure (?:that )?(?:i|we)(?:'m|'ve| didn't| did not| haven't| have not| got| did| understood| am)",
    r"LET (?:plug|substitut|put)\w* (?:\w+ ){0,3}back",
    r"(?:plugg|substitut)ing (?:\w+ ){0,3}back GAP(?:to (?:check|verify|confirm)|confirms|works)",
    r"LET (?:recap|review|go over)",
    # Reports of a check.
    r"checks? out\b(?! (?:of|a|the|\d))",
    r"THAT (?:all |also )?(?:adds? up(?! to)|makes sense[.,!]|matches[.!]|works out[.,!]|lines up)",
    r"(?:same|identical) (?:answer|result|conclusion)s?\b",
    r"same (?:\w+ )?as (?:before|earlier|above)",
    r"(?:both|all(?: \w+)?|either|the two) (?:WAYs?|approaches|calculations) GAP(?:give|gave|lead|agree|confirm|yield|"
    r"match|result|get|arrive|point)",
    r"(?:matches|match|agrees with|aligns with|consistent with|confirms|confirming) (?:with )?(?:what (?:i|we)|(?:my|"
    r"our) |(?:the )?EARLIER (?:\w+ )?WORK|(?:the|this) (?:answer|result)|that the answer)",
    r"(?:seems?|looks?|sounds?) (?:to be )?(?:all )?(?:right|correct|solid|consistent|good|fine|"
    r"reasonable)\b(?! (?:angle|triangle))",
    r"(?:yes|yep|yeah),? (?:that|this|it)(?:'s| is) (?:right|correct|consistent)",
    r"(?:i think|i believe|so) (?:that's|that is|it's|(?:my|our) (?:\w+ )?WORK (?:is|was|are)) (?:right|correct|solid|"
    r"sound)",
    r"(?:all |the )(?:\w+ )?(?:steps|calculations) (?:are|were|seem) (?:correct|right)",
    r"(?:don't|do not|can't) (?:think|see|find|spot) GAP(?:FAULT|ERRED)",
    r"(?:i|we) (?:didn't|haven't|did not) (?:miss|make|overlook|skip|forget)",
    r"(?:which|that|this) (?:aligns|is consistent) with",
)
_BACKTRACKING = _grammar(
    r"(?:start(?:ing)? (?:all )?(?:over|again|afresh)|back to (?:square one|the drawing board)|scratch that|"
    r"never ?mind|scrap (?:that|this)|(?<!use )(?<!using )(?<!with )backtrack(?!ing (?:algorithm|search))\w*|"
    r"(?:take a )?step back)",
    r"re-?(?:think|consider|visit|do\b|work\b|start\b|approach|solve this)\w*|LET (?:go back|back up|try again)",
    r"(?:LET|maybe|perhaps|alternatively|is there) GAP(?:OTHER WAY|differently)",
    r"(?:alternative|another|different|new) WAY(?::| to (?:approach|check|verify|think|look|see|get|do|solve))",
    r"(?:this|that|my|our) WAY (?:\w+ )?(?:doesn't|does not|won't|isn't|is not|fails|leads nowhere)",
    r"(?:not|n't) (?:getting|leading|going|taking) (?:me |us )?anywhere|dead end|going (?:a?round )?in circles",
    r"(?:this|that)(?: WAY)?(?:'s| is| seems) (?:getting|becoming) (?:\w+ ){0,2}(?:messy|complicated|tedious|ugly|"
    r"unwieldy)",
    r"LET try (?:something else|GAP instead)",
)
_CORRECTION = _grammar(
    r"(?:i|we)(?:'ve| have| had| was| were)?(?: (?:must|just|clearly|actually|have|been))* ERRED",
    r"(?:i|we) (?:was|were|am|stand) (?:WRONG|corrected)",
    r"(?:my|our) (?:bad|FAULT)\b",
    r"oops",
    r"whoops",
    r"scratch that",
    r"i (?:take (?:that|it) back|meant)\b",
    r"correction:",
    r"(?:i apologi[sz]e[,.:;!]|sorry,)(?! (?:but )?i (?:can|am unable|'m unable|don't|do not))",
    r"(?:i apologi[sz]e|sorry|apologies) (?:for|about) (?:\w+ ){0,3}(?:FAULT|WRONG)",
    r"silly me|(?:is|was) a typo",
    r"(?:my|our) EARLIER WORK that GAP(?:is|was) WRONG",
    r"(?:wait|no|actually|oh),? GAP(?:is|'s|are|be|=) [^,.]{1,30}, not (?:the |an? )?[\w$\\-]+\W*$",
    r"(?:EARLIER,? )?(?:i|we) (?:said|thought|wrote|assumed|had|got|(?:was|were) (?:treating|assuming|thinking|"
    r"counting)) GAP"
    r"but (?:\w+(?:'s|'re| is| are)? ){0,2}(?:actually|really|in fact|should)",
    r"i was (?:treating|assuming|thinking|counting|using) GAP, but\b",
    r"(?:i|we) should(?:n't| not) have \w+ed\b",
    r"(?:not|n't) (?:\w+ ){1,3}after all",
    r"(?:(?:my|our) (?:\w+ )?|(?:the|that|this) EARLIER |(?:that|this) )WORK(?: \w+){0,4}? (?:is|was|are|"
    r"were) (?:\w+ly )?WRONG",
    r"(?:that|this|which) (?:was|were) (?:\w+ly )?(?:WRONG|an? FAULT)",
    r"(?:wait|no|actually|hmm+|however|but),? (?:no,? )?(?:that|this)(?:'s| is) (?:\w+ly )?(?:WRONG|"
    r"not (?:the correct|exactly|it\b|true))",
    r"that's (?:wrong|incorrect|not (?:quite )?(?:right|correct))",
    r"(?:wait|actually),? (?:no|not (?:exactly|quite))[,.!] (?:that's not|it(?:'s| is| should)|i )",
    r"wait, not (?:exactly|quite)",
    r"no,? wait[,.!]",
    r"there (?:was|is|has been) an? (?:\w+ )?FAULT (?:in|earlier|above|here)",
    r"(?:found|see|spot(?:ted)?|reali[sz]ed?|that's) (?:the|my|our|where the) FAULT",
    r"where (?:i|we) went wrong",
    r"the FAULT (?:was|is) (?:in|that|here)",
    r"(?:should|must) (?:actually )?(?:be|have been) [^,.]{1,30}, not\b",
    r"(?:it's|it is|that's|that is) actually [^,.]{1,30}, not\b",
    r"(?:my|our) (?:\w+ )?WORK must be WRONG",
    r"must have \w+ (?:\w+ )?WRONG",
    r"the WORK (?:\w+ ){0,3}(?:provided|above|given|earlier) (?:is|was) WRONG",
    r"the WORK (?:\w+ ){0,5}(?:mistakenly|incorrectly|wrongly)",
    r"FAULT(?: \w+){0,5}[,;] the correct",
    r"(?:after|upon) re-?\w+ GAP(?:the correct|i (?:see|reali[sz]e|find))",
    r"re-?(?:check|evaluat|calculat)\w* GAP(?:find|see|shows?|gives) (?:that )?the correct",
    r"i (?:now )?reali[sz]e (?:that )?(?:i|my)\b",
    r"LET (?:correct|fix) (?:that|this|it|myself|(?:the|my|our) (?:\w+ )?(?:WORK|FAULT))",
    r"(?:is|was|be) corrected\b",
    r"corrected (?:WORK|version)",
    r"correcting (?:this|that|(?:the|my) (?:FAULT|WORK))",
    r"(?:i|we) should have\b(?! (?:an?|the|\d))",
)
_HEDGE = re.compile(rf"\b(?:{_PARTS['MAYBE']}|don't think|not think|sure|see if|hope)\b[^,;:]*$|\b(?:maybe|perhaps)\b")
_REDOING = re.compile(
    r"\b(?:correct(?:ed|ing|ion)?|fix|should (?:be|have)|actually|instead|re-?(?:do|express|calculate|compute))\b"
)
# Fault found in one sentence is a correction if the next one puts it right.
_FINDING_FAULT = _grammar(
    r"(?:this|that|WORK) (?:is|was) WRONG", r"(?:this|that) (?:can't|cannot) be (?:right|correct)", r"an? FAULT"
)
_PUTTING_RIGHT = _grammar(
    r"the correct(?:ed)? \w+", r"it should (?:be|have)", r"LET (?:correct|fix|redo)", r"correcting"
)
_SENTENCE = re.compile(r"(?:[^.?!\n]|[.?!](?![\s\"*]|$)){1,600}[.?!]*")
_ANY_WORDS = re.compile(r"[a-z]{2,}[ ,':][ a-z]|oops|verif")
_PLANNING = re.compile(r"\b(?:first|to begin|let's start|i need to (?:find|figure|solve))\b|\bunderstand\b")
_OPENING = 200  # characters: there is no earlier work to turn back on yet


@behaviour(asked_by=r"reflect|verif(?:y|ication)|double[- ]check|check your|re-?check|self[- ]check")
def reflection(text: str) -> list[Span]:
    """The writer doubts, checks again or abandons its own earlier work."""
    return [span for span, _ in _read(text)]


@behaviour(asked_by=r"self[- _]correct|correct (?:your|any)|(?:fix|revise) (?:your|any)|retry")
def self_correction(text: str) -> list[Span]:
    """The writer says that an earlier step of its own was wrong."""
    return [Span(span.start, span.end) for span, corrects in _read(text) if corrects]


@functools.lru_cache(maxsize=16)
def _read(text: str) -> tuple[tuple[Span, bool], ...]:
    """Each reflecting sentence, and whether it also corrects."""
    lowered = text.replace("İ", "I").lower().replace("’", "'").replace("\\n", " \n")  # offsets stay as they are
    return tuple(_reflecting_sentences(lowered))


def _reflecting_sentences(text: str) -> Iterator[tuple[Span, bool]]:
    for found in _SENTENCE.finditer(text):
        if not _ANY_WORDS.search(sentence := found[0]):
            continue
        is_proof = "assumption" in sentence and "contradict" in text[max(0, found.start() - 120) : found.end()]
        if is_proof and not re.search(r"\b(?:i|my|wait|hmm+)\b", sentence):
            continue  # by contradiction, where the assumption was meant to fail
        corrects = _corrects(sentence, text[found.end() : found.end() + 120])
        kinds = (("verification", _VERIFICATION), ("doubt", _DOUBT), ("backtracking", _BACKTRACKING))
        kind = "backtracking" if corrects else next((name for name, cues in kinds if cues.search(sentence)), None)
        is_plan = (
            kind == "verification"
            and found.start() < _OPENING
            and _PLANNING.search(sentence)
            and "again" not in sentence
        )
        if kind and not is_plan:
            yield Span(found.end() - len(sentence.lstrip()), found.end(), kind), corrects


def _corrects(sentence: str, following: str) -> bool:
    cue = _CORRECTION.search(sentence) or (_PUTTING_RIGHT.search(following) and _FINDING_FAULT.search(sentence))
    if not cue or sentence.rstrip().endswith("?") or _HEDGE.search(sentence, 0, cue.start()):
        return False
    is_tentative = re.search(r"\b(?:seems?|appears?|looks like|must have)\b", sentence[: cue.end()])
    return not is_tentative or bool(_REDOING.search(following))
