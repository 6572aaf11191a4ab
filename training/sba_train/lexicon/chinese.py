"""Chinese words: which they are from jieba's dictionary, and their relations from CC-CEDICT.

Two words with one translation are synonyms, and two whose translations are opposites are too.
"""

import gzip
import re
from collections import defaultdict
from importlib.resources import files
from itertools import combinations, product
from pathlib import Path

from sba_train.lexicon.tables import Lexicon, Part, Reading, Relation, Role, pair_of
from sba_train.lexicon.vectors import similar_pairs

_PARTS = {"n": Part.noun, "v": Part.verb, "a": Part.modifier, "d": Part.modifier}
_LEAST_COUNT = 5  # in jieba's dictionary, of a word that CC-CEDICT has too
_LEAST_COUNT_ALONE = 300  # of one that it lacks, and of a character that is a word by itself
_MOST_SHARING = 16  # words with one translation, beyond which it is too vague
_SIMILAR = 0.75
_NUMBER = re.compile(r"第?[零〇一二两三四五六七八九十百千万亿半]+")


def add_words(lexicon: Lexicon, cedict: Path) -> None:
    translations, names = _read_cedict(cedict)
    rows = map(str.split, files("jieba").joinpath("dict.txt").read_text("utf-8").splitlines())
    words, places = [], []
    for word, count, tag in sorted(rows, key=lambda row: -int(row[1])):
        is_listed, is_long = word in translations, len(word) > 1
        if not is_listed and tag not in ("nr", "ns") and word[2:]:
            continue  # a compound, whose parts say more
        least = _LEAST_COUNT if is_listed and is_long else _LEAST_COUNT_ALONE
        is_known = int(count) >= least or (word in names and is_long)
        if not (is_known and re.fullmatch("[一-鿿]{1,4}", word) and _is_whole(lexicon, word, tag)):
            continue
        is_name = is_long and (word in names if is_listed else tag in ("nr", "ns", "nt"))
        if not lexicon.get(word):
            role = Role.name if is_name else Role.common
            lexicon.add([word], role, _PARTS.get(tag[0], Part.other))
        if word[2:] in ("市", "县", "省"):
            places.append(word)
        if int(count) >= 4 * _LEAST_COUNT or is_name:
            words.append(word)

    for place in places:
        lexicon.relate_words(place, place[:-1], Relation.synonym)
    _relate_by_translation(lexicon, words, translations)
    for a, b in similar_pairs([w for w in words if w not in names], _SIMILAR):
        both = [entry for entry in map(lexicon.get, (a, b)) if entry and entry.role != Role.name]
        if len(both) == 2 and any(entry.part != Part.noun for entry in both):
            lexicon.relate_words(a, b, Relation.near)


def _relate_by_translation(
    lexicon: Lexicon, words: list[str], translations: dict[str, list[str]]
) -> None:
    sharing = defaultdict[str, list[str]](list)
    for word in words:
        for translation in translations.get(word, ()):
            sharing[translation].append(word)
    by_meaning = defaultdict[int, list[str]](list)
    for translation, alike in sharing.items():
        if len(alike) > _MOST_SHARING:
            continue
        chiefly = [word for word in alike if translations[word][0] == translation]
        for a, b in combinations(alike, 2):
            lexicon.relate_words(a, b, Relation.synonym if {a, b} <= {*chiefly} else Relation.near)
        if english := lexicon.get(translation):
            by_meaning[english.meaning] += chiefly[:6]
    for (x, y), relation in list(lexicon.relations.items()):
        carried = Relation.opposite if relation == Relation.opposite else Relation.near
        if relation != Relation.near:
            for a, b in product(by_meaning.get(x, ()), by_meaning.get(y, ())):
                lexicon.relate_words(a, b, carried)


def add_compound_opposites(lexicon: Lexicon) -> None:
    """急性 and 慢性 are opposites, since 急 and 慢 are."""
    entries = [(word, entry) for (word, _), entry in lexicon.entries.items()]
    characters = {entry.meaning: word for word, entry in entries if re.fullmatch("[一-鿿]", word)}
    opposites = defaultdict[str, list[str]](list)
    for (x, y), relation in lexicon.relations.items():
        if relation == Relation.opposite and x in characters and y in characters:
            opposites[characters[x]].append(characters[y])
    for word, entry in entries:
        if entry.role != Role.common or entry.meaning in lexicon.sets:
            continue
        for at, character in enumerate(word):
            for opposite in opposites.get(character, ()):
                other = lexicon.get(word[:at] + opposite + word[at + 1 :])
                if other and lexicon.relations.get(pair_of(entry, other)) != Relation.synonym:
                    lexicon.relate(entry, other, Relation.opposite)


def _is_whole(lexicon: Lexicon, word: str, tag: str) -> bool:
    """Whether a word hides no negation and no number, which the check must see."""
    if len(word) == 1:
        return True
    if len(word) < 4 and re.search("[不没]|^[无未]", word):
        return tag[0] in "nt" and (len(word) == 3 or word[0] in "无未") and word[1] != "不"
    if word[0] in "很太最更" and tag[0] in "ad":
        return False
    if not _NUMBER.match(word):
        return True
    counted = _NUMBER.sub("", word, 1)
    is_amount = tag == "mq" or (tag == "m" and len(word) != 2)
    return bool(counted) and not lexicon.get(counted, Reading.unit) and not is_amount


def _read_cedict(path: Path) -> tuple[dict[str, list[str]], set[str]]:
    """Each word's translations, and the words that are only names."""
    translations, common = defaultdict[str, list[str]](list), set()
    with gzip.open(path, "rt", encoding="utf-8") as file:
        for found in filter(None, map(re.compile(r"\S+ (\S+) \[(.)[^\]]*\] /(.*)/").match, file)):
            word, initial, senses = found.groups()
            if not initial.isupper():
                common.add(word)
            glosses = re.split("[/;]", re.sub(r"\([^)]*\)", "", senses))
            plain = [gloss.strip().removeprefix("to ").lower() for gloss in glosses]
            translations[word] += [
                g for g in plain if re.fullmatch("[a-z' -]+", g) and "surname" not in g
            ][:5]
    return dict(translations), translations.keys() - common
