"""English words: their forms and relations from WordNet, and which are names from the corpus."""

import lzma
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import combinations, product
from pathlib import Path
from typing import NamedTuple

from sba_train.lexicon.tables import Lexicon, Part, Reading, Relation, Role
from sba_train.lexicon.vectors import similar_pairs

_PARTS = {"noun": Part.noun, "verb": Part.verb, "adj": Part.modifier, "adv": Part.modifier}
_FILES = {"n": "noun", "v": "verb", "a": "adj", "s": "adj", "r": "adv"}
_ENDINGS = {
    "noun": ["s:", "es:", "ies:y"],
    "verb": ["s:", "es:", "ies:y", "ed:e", "ed:", "ing:e", "ing:"],
    "adj": ["er:", "est:", "er:e", "est:e"],
}
_NEGATING = ("un", "non", "dis", "in", "im", "ir", "il", "de", "anti")
_COMMON_SENSES = 3  # of a word: its rarer ones relate it to nothing
_LEAST_COUNT = 4  # in the corpus, of a word that WordNet lacks
_SIMILAR = 0.62  # a score from which two words are near, unless they are siblings


class Synset(NamedTuple):
    words: list[str]  # with their capitals
    pointers: list[tuple[str, tuple[str, str], int, int]]  # kind, synset, from word, to word


class WordNet:
    def __init__(self, folder: Path) -> None:
        self.synsets: dict[tuple[str, str], Synset] = {}
        self.senses = defaultdict[str, dict[str, list[str]]](dict)  # frequent first
        self.irregular = defaultdict[str, list[tuple[str, str]]](list)
        for part in _PARTS:
            for offset, _, _, size, *rest in self._rows(folder / f"data.{part}"):
                end = 2 * int(size, 16)
                words = [re.sub(r"\(.*", "", word).replace("_", " ") for word in rest[:end:2]]
                fields = iter(rest[end + 1 : end + 1 + 4 * int(rest[end])])
                pointers = [
                    (kind, (_FILES[letter], target), int(ends[:2], 16), int(ends[2:], 16))
                    for kind, target, letter, ends in zip(*[fields] * 4, strict=True)
                ]
                self.synsets[part, offset] = Synset(words, pointers)
            for word, _, size, *rest in self._rows(folder / f"index.{part}"):
                self.senses[word.replace("_", " ")][part] = rest[-int(size) :]
            for form, lemma, *_ in self._rows(folder / f"{part}.exc"):
                self.irregular[form].append((lemma, part))
        self.uses = Counter[tuple[str, str]]()  # in the texts that were tagged with senses
        for key, _, count in self._rows(folder / "cntlist.rev"):
            word, code = key.split("%")
            self.uses[word, ["noun", "verb", "adj", "adv", "adj"][int(code[0]) - 1]] += int(count)

    @staticmethod
    def _rows(path: Path) -> Iterator[list[str]]:
        return (line.split() for line in path.read_text("utf-8").splitlines() if line[0] != " ")

    def readings(self, form: str) -> list[tuple[str, str]]:
        """The lemmas that a word may be a form of, each with its part of speech, likely first."""
        found = [(form, part) for part in self.senses.get(form, ())] + self.irregular.get(form, [])
        for part, endings in _ENDINGS.items():
            for ending, stem in (pair.split(":") for pair in endings):
                if form.endswith(ending) and len(form) > len(ending) + 1 + (not stem):
                    found.append((form.removesuffix(ending) + stem, part))
        found = [(lemma, part) for lemma, part in found if part in self.senses.get(lemma, ())]
        return sorted(found, key=lambda reading: -self.uses[reading])

    def members(self, synset: tuple[str, str], senses: int) -> list[str]:
        """The words that have the synset among their first senses."""
        part, offset = synset
        words = map(str.lower, self.synsets[synset].words)
        return [word for word in words if offset in self.senses[word][part][:senses]]

    def is_name(self, word: str) -> bool:
        synsets = [(part, offsets[0]) for part, offsets in self.senses[word].items()]
        return all(word not in self.synsets[synset].words for synset in synsets)

    def ancestors(self, word: str) -> set[tuple[str, str]]:
        """The parents and grandparents of a noun's commonest senses."""
        level, found = {("noun", offset) for offset in self.senses[word].get("noun", [])[:2]}, set()
        for _ in range(2):
            level = {to for s in level for kind, to, *_ in self.synsets[s].pointers if "@" in kind}
            found |= level
        return found


def add_words(lexicon: Lexicon, corpus: Path, folder: Path) -> None:
    wordnet = WordNet(folder)
    counts, names = _count_words(corpus)
    frequent = [
        word for word, count in counts.most_common() if count >= _LEAST_COUNT and word.isalpha()
    ]
    rare = [word for word in counts if word.isalpha() and wordnet.readings(word)]
    listed = [w for w in wordnet.senses if w.isalpha() and (len(w) > 3 or counts[w])]
    phrases = [w for w in wordnet.senses if re.fullmatch(r"\w+ \w+", w) and counts[w]]
    for form in dict.fromkeys(frequent + rare + listed + [*filter(wordnet.is_name, phrases)]):
        if lexicon.get(form):
            continue
        if counts[form] < 2 * _LEAST_COUNT:
            lexicon.rare.add(form)
        readings = wordnet.readings(form)
        lemma, part = readings[0] if readings and form not in names else (form, "noun")
        entry = lexicon.get(lemma)
        if entry and entry.role >= Role.light:
            lexicon.entries[form, Reading.plain] = entry
        elif form in names or (readings and wordnet.is_name(lemma)):
            lexicon.entries[form, Reading.plain] = lexicon.add([lemma], Role.name, Part.noun)
        elif readings or counts[form] >= 5 * _LEAST_COUNT:  # a rarer one may be a typo
            lexicon.entries[form, Reading.plain] = lexicon.add([lemma], Role.common, _PARTS[part])

    for a, b, relation in _relations(wordnet):
        if counts[a] and counts[b]:
            lexicon.relate_words(a, b, relation)
    for form in frequent:  # "booking" is a word of its own, and also a form of "book"
        for lemma, _ in wordnet.readings(form):
            lexicon.relate_words(form, lemma, Relation.synonym)
    words = [w for w in frequent if (entry := lexicon.get(w)) and entry.role != Role.name]
    for a, b in similar_pairs(words, _SIMILAR):
        x, y = (lexicon.entries[word, Reading.plain] for word in (a, b))
        lemmas = [next(iter(wordnet.readings(word)), [word])[0] for word in (a, b)]
        if (
            x.part != Part.noun
            or y.part != Part.noun
            or not set.intersection(*map(wordnet.ancestors, lemmas))
        ):
            lexicon.relate_words(a, b, Relation.near)


def _count_words(corpus: Path) -> tuple[Counter[str], set[str]]:
    """How often each word and capitalised pair occurs, and the words that are mostly names."""
    counts, inside = Counter[str](), Counter[str]()
    for path in sorted(corpus.glob("text/en-*.xz")):
        text = lzma.decompress(path.read_bytes()).decode()
        counts.update(re.findall(r"\b[a-z]+\b(?!')", text.lower()))
        counts.update(map(str.lower, re.findall(r"\b(?=([A-Z][a-z]+ [A-Z][a-z]+)\b)", text)))
        if len(re.findall(r"\n[A-Z]", text)) > text.count("\n") / 2:  # it is not in lower case
            inside.update(re.findall(r"(?<=[a-z,] )[A-Za-z]+\b", text))
    capitalised = Counter[str]()
    for word, count in inside.items():
        capitalised[word.lower()] += count * (not word.islower())
    names = {word for word, count in capitalised.items() if count > max(1, 2 * inside[word])}
    return counts, names


def _relations(wordnet: WordNet) -> Iterator[tuple[str, str, Relation]]:
    for key, (words, pointers) in wordnet.synsets.items():
        common = wordnet.members(key, _COMMON_SENSES)
        if any(word[0].isupper() for word in words):  # "Washington" is many, and so is "Smith"
            common = wordnet.members(key, 1)
        yield from ((a, b, Relation.near) for a, b in combinations(common, 2))
        yield from ((a, b, Relation.synonym) for a, b in combinations(wordnet.members(key, 1), 2))
        for kind, target, source_word, target_word in pointers:
            if source_word and kind in "!+\\":  # an antonym, a derived word or an adjective's noun
                a, b = words[source_word - 1], wordnet.synsets[target].words[target_word - 1]
                if a.lower() in common:
                    yield a.lower(), b.lower(), Relation.opposite if kind == "!" else Relation.near
            elif kind in "&$" or (kind == "@" and words[0].islower()):  # similar, or more general
                pairs = product(wordnet.members(key, 1), wordnet.members(target, 1))
                yield from ((a, b, Relation.near) for a, b in pairs)
    for word, parts in wordnet.senses.items():
        for prefix in _NEGATING[: len(_NEGATING) if parts.keys() == {"adj"} else 2]:
            if len(word) > 3 and parts.keys() & wordnet.senses.get(prefix + word, {}).keys():
                yield word, prefix + word, Relation.opposite
