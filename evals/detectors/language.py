"""Which language a trace is in, so that text that a detector cannot read is "not measured", and where it changes."""

import re
from collections import Counter
from typing import Literal

from grpo_env.evals.detectors.classifier import vocabulary
from grpo_env.evals.detectors.sentences import sentence_spans
from grpo_env.evals.detectors.spans import Span
from grpo_env.registry.hooks import behaviour

Language = Literal["English", "Chinese", "other"]

SAMPLED = 600  # characters, at each of three places in a long text
LEAST_KNOWN_SHARE = 0.3  # of the words of English prose, the classifier knows about 0.8
_CODE = re.compile(r"```(?:(?!```).)*+(?:```)?", re.DOTALL)
_PROSE = re.compile(r"(?<![\\\w])[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]++(?:(?:,? |['’])(?:\d++ )?[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]++){2,}+")
_CHINESE, _KANA = re.compile(r"[\u4e00-\u9fff]"), re.compile(r"[\u3041-\u30fa]")
# Cyrillic to Ethiopic, Khmer, Korean, and runs of Greek too long to be mathematics.
_OTHER_SCRIPT = re.compile(r"[\u0400-\u137f\u1780-\u17ff]{2,5}|[\uac00-\ud7af]{1,3}|[ά-ώ]{4,6}")
_COMMON_IN_OTHERS = frozenset(
    "de la un en el los las del es que por para una pero respuesta entonces le les des est une nous pour avec "
    "donc mais je réponse der das und ist nicht ich wir ein eine antwort não uma são então resposta che di della "
    "sono quindi risposta het een niet yang dan adalah untuk tidak bir için cevap jest się nie của là và không "
    "kwa ya wa na".split()
)


def language_of(text: str) -> Language | None:
    """The language of most of the prose. None where there is none, as in a bare formula or a program."""
    text = _CODE.sub(" ", text)
    if len(text) > 3 * SAMPLED:
        text = " . ".join(
            text[start : start + SAMPLED] for start in (0, (len(text) - SAMPLED) // 2, len(text) - SAMPLED)
        )
    return max(words, key=words.__getitem__) if (words := _words_by_language(text)) else None


@behaviour(asked_by=r"translat|bilingual|^language", whole=True)
def language_mixing(text: str) -> list[Span]:
    """Some sentences are, wholly or partly, in another language than most of the trace."""
    has_script = not text.isascii() and any(script.search(text) for script in (_CHINESE, _KANA, _OTHER_SCRIPT))
    if not has_script and len(_COMMON_IN_OTHERS.intersection(text.split())) < 2:
        return []
    text = _CODE.sub(lambda block: " " * len(block[0]), text)
    sentences = {span: _words_by_language(text[slice(*span)]) for span in sentence_spans(text)}
    main = [language for language, _ in sum(sentences.values(), Counter()).most_common(1)]
    if main == ["other"] and _KANA.search(text):
        main.append("Chinese")  # a Japanese heading may be all ideographs
    fewest = {"English": 4, "Chinese": 1, "other": 1}  # English terms turn up in any language
    return [
        Span(*span)
        for span, words in sentences.items()
        if any(language not in main and count >= fewest[language] for language, count in words.items())
    ]


def _words_by_language(text: str) -> Counter[Language]:
    words = [word for word in re.findall(r"[^\W\d]+", " ".join(_PROSE.findall(text)).lower()) if len(word) > 1]
    known = sum(map(vocabulary().__contains__, words))
    foreign = sum(word in _COMMON_IN_OTHERS or not word.isascii() for word in words)
    counts = Counter[Language]()
    if foreign > known or known + (not foreign) < LEAST_KNOWN_SHARE * len(words):
        counts["other"] = len(words)
    elif known > foreign or not foreign:  # a tie could be either
        counts["English"] = len(words)
    if not text.isascii():
        ideographs, kana = len(_CHINESE.findall(text)), len(_KANA.findall(text))
        counts["other" if kana > ideographs / 10 else "Chinese"] += (ideographs + kana) // 2
        counts["other"] += len(_OTHER_SCRIPT.findall(text))
    return +counts
