"""The lexicon while it is made, and its stored form, which native/conflicts/lexicon.h reads."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import reduce

import numpy as np
from opencc import OpenCC
from pypinyin import Style, pinyin

from sba_infer.arrays import Tensors

Role = IntEnum(
    "Role",
    "absent ignored function pronoun symmetric passive negation minus numeral multiplier month "
    "unit light vague common name unknown code",
    start=0,
)
Part = IntEnum("Part", "other noun verb modifier", start=0)
Relation = IntEnum("Relation", "none near synonym opposite", start=0)
Reading = IntEnum("Reading", "plain capitalised unit", start=0)
Shape = IntEnum("Shape", "space han letter digit punctuation emoji invisible", start=0)

HAN = range(0x4E00, 0xA000)
_CONTINUES, _DENIES, _PRECEDES, _CAPITALISED, _RARE = (1 << bit for bit in range(25, 30))
_ATOM = re.compile(r"[^\W\d_一-鿿〇½]+(?:'[a-z]+)*|\d+|[^\s-]|^-$")
_PLAIN = dict(zip("‘’ʼ‐‑‒–−﹣。", "'''------。", strict=True))


@dataclass
class Entry:
    meaning: int
    role: Role
    part: Part = Part.other
    denies: bool = False
    precedes: bool = False


@dataclass
class Lexicon:
    entries: dict[tuple[str, Reading], Entry] = field(default_factory=dict)
    relations: dict[tuple[int, int], Relation] = field(default_factory=dict)
    sets: dict[int, int] = field(default_factory=dict)  # by meaning, as `values` are
    values: dict[int, float] = field(default_factory=dict)
    set_kinds: list[int] = field(default_factory=lambda: [0])
    rare: set[str] = field(default_factory=set)  # spellings that are more often typos
    surnames: str = ""
    meanings: int = 0

    def get(self, word: str, reading: Reading = Reading.plain) -> Entry | None:
        return self.entries.get((word, reading))

    def add(
        self,
        spellings: Iterable[str],
        role: Role,
        part: Part = Part.other,
        reading: Reading = Reading.plain,
    ) -> Entry:
        """A new meaning. A spelling that has an entry keeps it."""
        self.meanings += 1
        entry = Entry(self.meanings, role, part)
        for spelling in spellings:
            key = spelling.lower(), reading if spelling == spelling.lower() else Reading.capitalised
            self.entries.setdefault(key, entry)
        return entry

    def relate_words(self, a: str, b: str, relation: Relation) -> None:
        """For a dictionary's relations, which are not trusted with the closed classes."""
        x, y = self.get(a), self.get(b)
        if x and y and min(x.role, y.role) >= Role.light:
            self.relate(x, y, relation)

    def relate(self, a: Entry | None, b: Entry | None, relation: Relation) -> None:
        """The stronger of two relations holds. Members of one closed set are never alike."""
        if not a or not b or a.meaning == b.meaning:
            return
        exclusive = self.sets.get(a.meaning, -1) == self.sets.get(b.meaning, -2)
        if relation == Relation.opposite or not exclusive:
            pair = pair_of(a, b)
            self.relations[pair] = max(relation, self.relations.get(pair, relation))


def pair_of(a: Entry, b: Entry) -> tuple[int, int]:
    """The key of two entries' relation."""
    return min(a.meaning, b.meaning), max(a.meaning, b.meaning)


def as_tables(lexicon: Lexicon) -> Tensors:
    pairs = np.array(sorted((*pair, relation) for pair, relation in lexicon.relations.items()))
    listed = range(max(lexicon.sets | lexicon.values) + 1)
    return {
        "characters": _characters(lexicon.surnames),
        "sounds": _sounds(),
        "slots": _slots(lexicon),
        "starts": np.searchsorted(pairs[:, 0], range(pairs[-1, 0] + 2)).astype(np.uint32),
        "related": (4 * pairs[:, 1] + pairs[:, 2]).astype(np.uint32),
        "sets": np.array([lexicon.sets.get(meaning, 0) for meaning in listed], np.uint8),
        "values": np.array([lexicon.values.get(meaning, 0) for meaning in listed], np.float64),
        "set_kinds": np.array(lexicon.set_kinds, np.uint8),
    }


def _mix(mixed: int, following: int) -> int:
    mixed = (mixed + following) * 0x9E3779B97F4A7C15 % 2**64
    return mixed ^ mixed >> 32


def _slots(lexicon: Lexicon) -> np.ndarray:
    found: dict[int, int] = {}

    def mark(spelled: int, reading: Reading, bits: int) -> None:
        key = _mix(spelled, reading)
        found[key] = found.get(key, 0) | bits

    for (spelling, reading), entry in lexicon.entries.items():
        spelled = 0
        for atom in _ATOM.findall(unicodedata.normalize("NFD", spelling)):
            if spelled:
                mark(spelled, reading, _CONTINUES)
            spelled = _mix(spelled, reduce(_mix, map(ord, atom), 0))
        if not found.get(_mix(spelled, reading), 0) % 2**18:  # "e-mail" and "e mail" are one
            flags = entry.denies * _DENIES | entry.precedes * _PRECEDES
            flags |= (spelling in lexicon.rare) * _RARE
            mark(spelled, reading, entry.meaning | entry.role << 18 | entry.part << 23 | flags)
        if reading == Reading.capitalised or entry.precedes:
            mark(spelled, Reading.plain, _PRECEDES if entry.precedes else _CAPITALISED)

    # Earlier entries are the more frequent, and are found at the first try.
    slots = [0] * (1 << int(1.25 * len(found)).bit_length())
    for key, bits in found.items():
        at = key % len(slots)
        while slots[at]:
            at = (at + 1) % len(slots)
        slots[at] = key >> 32 << 32 | bits
    return np.array(slots, np.uint64)


def _characters(surnames: str) -> np.ndarray:
    simplified = OpenCC("t2s").convert("\n".join(map(chr, HAN))).split("\n")
    plain = _PLAIN | dict(zip(map(chr, HAN), simplified, strict=True))
    table = np.zeros(0x10000, np.uint32)
    for char in map(chr, range(len(table))):
        folded = unicodedata.normalize("NFKD", plain.get(char, char)).lower()
        accented = len(folded) == 2 and 0x300 <= ord(folded[1]) < 0x370
        if len(folded) > 1 + accented or ord(folded[0]) >= len(table) or char in "²³≠":
            folded, accented = char, False
        if char.isdecimal():
            folded = str(int(char))
        accent = ord(folded[1]) - 0x2FF if accented else 0
        shape = _shape(folded[0])
        table[ord(char)] = ord(folded[0]) | accent << 16 | shape << 24 | char.isupper() << 27
    table[[*map(ord, surnames)]] |= 1 << 28
    return table


def _shape(char: str) -> Shape:
    category = unicodedata.category(char)
    if ord(char) in HAN or "\u3400" <= char < "\u4dc0" or char == "〇":
        return Shape.han
    if category == "Cf" or "\ufe00" <= char <= "\ufe0f" or char == "\u20e3":
        return Shape.invisible
    if char != "\n" and (char.isspace() or category == "Cc"):
        return Shape.space
    if category[0] in "LM" or category in ("Nl", "No"):
        return Shape.letter
    if category == "So" and char not in "°℃℉©®™\ufffd":
        return Shape.emoji
    return Shape.digit if category == "Nd" else Shape.punctuation


def _sounds() -> np.ndarray:
    """Each character's first two syllables, without the tones and the differences that blur."""
    numbers = {"": 0}
    table = []
    for char in map(chr, HAN):
        (syllables,) = pinyin(char, Style.NORMAL, heteronym=True)
        blurred = [re.sub(r"(?<=[zcs])h|(?<=[ie]n)g", "", syllable) for syllable in syllables]
        table += [numbers.setdefault(sound, len(numbers)) for sound in [*blurred, "", ""][:2]]
    return np.array(table, np.uint16)
