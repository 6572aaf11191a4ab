"""Greetings, signatures and links that many texts share, and that say nothing of their meaning."""

import re
import string
from collections import Counter, defaultdict
from collections.abc import Iterable
from os.path import commonprefix

_MARKS = "\n.!?,;:。！？，；："
_CLAUSE = re.compile(f"[^{_MARKS}]+[{_MARKS}]*")
_WORD_CHARACTERS = string.ascii_letters + string.digits
_LINK = re.compile(r"(https?://\S+)")
# Chinese is often typed with spaces for marks. Those between short words are a segmenter's.
_PAUSE = re.compile(" (?:(?<=[一-鿿]{4} )(?=[一-鿿])|(?<=[一-鿿] )(?=[一-鿿]{4}))")
_LEAST_TEXTS = 3  # that share it
_LEAST_BYTES = 10  # of what it usually stands beside. Beside "Hi" or "Thanks", it is the content,
_LONG_BYTES = 40  # unless it is this long: then "Refund" would be lost beside it
# Without punctuation to mark it off, a beginning or an ending must be long and common.
_AFFIX_BYTES, _AFFIX_SHARE, _AFFIX_SAMPLE = 20, 0.2, 2000


def without_boilerplate(texts: Iterable[str]) -> dict[str, str]:
    """What is left of each text that has any. A text that has nothing else is left whole."""
    distinct = list(dict.fromkeys(texts))
    cores = _without_shared_clauses(distinct)
    sample = distinct[:: 1 + len(distinct) // _AFFIX_SAMPLE]
    for step in (1, -1):  # beginnings, then endings
        for affix in _common_starts([cores.get(text, text)[::step] for text in sample]):
            for text in distinct:
                if (core := cores.get(text, text)[::step]).startswith(affix):
                    cores[text] = (core.removeprefix(affix) or core)[::step]
    return cores


def _without_shared_clauses(texts: list[str]) -> dict[str, str]:
    counts, compound = Counter[str](), list[str]()
    for text in texts:
        if len(clauses := _clauses(text)) > 1:
            counts.update({*map(_key, clauses)})
            compound.append(text)

    shared, votes = dict[str, set[str]](), defaultdict[str, list[bool]](list)
    for text in compound:
        keys = {*map(_key, _clauses(text))} - {""}
        # A text's rarest clauses are its content, however often they occur.
        least = max(_LEAST_TEXTS, 1 + min((counts[key] for key in keys), default=0))
        if common := {key for key in keys if counts[key] >= least}:
            shared[text] = common
            is_added = _is_added(sum(map(_size, common)), sum(map(_size, keys - common)))
            for key in common:
                votes[key].append(is_added)

    boilerplate = {key for key in votes if _mostly(votes[key])}
    candidates = texts if boilerplate else []
    bare = {text: text for text in candidates if boilerplate.issuperset(map(_key, _clauses(text)))}
    return bare | {
        text: "".join(clause for clause in _clauses(text) if _key(clause) not in unwanted)
        for text, common in shared.items()
        if (unwanted := common & boilerplate)
    }


def _common_starts(texts: list[str]) -> list[str]:
    by_start = defaultdict[bytes, list[str]](list)
    for text in texts:
        by_start[text.encode(errors="replace")[:_AFFIX_BYTES]].append(text)
    found = []
    for alike in by_start.values():
        if len(alike) >= max(_LEAST_TEXTS, _AFFIX_SHARE * len(texts)):
            start = commonprefix(alike).rstrip(_WORD_CHARACTERS).rstrip()  # noqa: RUF071
            if start and _mostly([_is_added(_size(start), _size(t) - _size(start)) for t in alike]):
                found.append(start)
    return found


def _is_added(shared_bytes: int, own_bytes: int) -> bool:
    """Whether what a text shares with others is not its content."""
    return own_bytes >= _LEAST_BYTES or shared_bytes >= _LONG_BYTES


def _clauses(text: str) -> list[str]:
    """With the marks that end them. A link is one too."""
    if " " in text and not text.isascii():
        text = _PAUSE.sub("\n", text)
    if "://" not in text:
        return _CLAUSE.findall(text)
    parts = enumerate(_LINK.split(text))
    return [clause for n, part in parts for clause in ([part] if n % 2 else _CLAUSE.findall(part))]


def _key(clause: str) -> str:
    return clause.strip(_MARKS + " \t").lower()


def _size(text: str) -> int:
    return len(text.encode(errors="replace"))


def _mostly(votes: list[bool]) -> bool:
    return 2 * sum(votes) > len(votes)
