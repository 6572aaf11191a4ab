"""Adds the words that are written down in this package's two TOML files."""

import tomllib
from importlib.resources import files
from itertools import combinations, product
from typing import Any

from sba_infer.conflicts import KINDS
from sba_train.lexicon.tables import Entry, Lexicon, Part, Reading, Relation, Role, pair_of

_UNITS_OF_DATES = ("month", "day", "morning", "evening", "clock")


def add_closed_classes(lexicon: Lexicon) -> None:
    classes = _read("closed_classes.toml")
    lexicon.surnames = "".join(classes["surnames"].split())
    for role in (Role.numeral, Role.multiplier):
        for value, words in classes[f"{role.name}s"].items():
            for spellings in _members(words):
                lexicon.values[lexicon.add(spellings, role).meaning] = float(value)
    for value, spellings in enumerate(_members(classes["months"]["names"]), 1):
        lexicon.values[lexicon.add(spellings, Role.month).meaning] = value

    sets = [(kind, Role.common, named) for kind, named in classes["sets"].items()]
    for kind, role, named in [
        *sets,
        *(("word", Role[r], n) for r, n in classes["small_sets"].items()),
    ]:
        for words in named.values():
            lexicon.set_kinds.append(KINDS.index(kind))
            for spellings in _members(words):
                meaning = lexicon.add(spellings, role, Part.noun).meaning
                lexicon.sets[meaning] = len(lexicon.set_kinds) - 1
    lexicon.entries[
        "why", Reading.plain
    ].role = Role.vague  # "Why is it late?" is not "Is it late?"
    for role, words in classes["roles"].items():
        for spellings in _members(words):
            lexicon.add(spellings, Role[role])
    _add_units(lexicon, classes["units"], classes["signs"])
    for letter in "Abcdefghjklmnopqrstvwxyz":
        lexicon.add([letter], Role.code)
    lexicon.entries["a", Reading.capitalised].meaning = lexicon.entries["a", Reading.plain].meaning


def _add_units(lexicon: Lexicon, units: dict[str, str], signs: dict[str, str]) -> None:
    for dimension, words in units.items():
        lexicon.set_kinds.append(KINDS.index("date" if dimension in _UNITS_OF_DATES else "number"))
        for first, *others in _members(words):
            size, first = first.split(":")
            spellings = [first, *others]
            spellings += [f"{word}s" for word in spellings if word.isascii() and word[1:].isalpha()]
            meaning = lexicon.add(spellings, Role.unit, reading=Reading.unit).meaning
            lexicon.values[meaning] = float(size)
            lexicon.sets[meaning] = len(lexicon.set_kinds) - 1
    lexicon.add(signs["minus"].split(), Role.minus, reading=Reading.unit).precedes = True
    for sign in signs["before_a_number"].split():
        lexicon.entries[sign, Reading.unit] = Entry(
            lexicon.entries[sign, Reading.unit].meaning, Role.unit, precedes=True
        )
    for unit, *readings in map(str.split, signs["ambiguous"].splitlines()):
        for other in readings:
            a, b = (lexicon.get(word, Reading.unit) for word in (unit, other))
            lexicon.relate(a, b, Relation.near)


def add_relations(lexicon: Lexicon) -> None:
    """These come last, and overrule the dictionaries."""
    relations = _read("relations.toml")

    def entries(words: str) -> list[Entry]:
        return [
            lexicon.get(
                word.lower(), Reading.plain if word == word.lower() else Reading.capitalised
            )
            or lexicon.add([word], Role.common)
            for (word,) in _members(words)
        ]

    for line in relations["opposites"].splitlines():
        sides = [*map(entries, line.split("|"))]
        for a, b in product(*sides):
            lexicon.relate(a, b, Relation.opposite)
        for a, b in (pair for side in sides for pair in combinations(side, 2)):
            lexicon.relate(a, b, Relation.near)
    for relation in (Relation.near, Relation.synonym):
        for line in relations[relation.name].splitlines():
            for a, b in combinations(entries(line), 2):
                if a.meaning != b.meaning:
                    lexicon.relations[pair_of(a, b)] = relation
    for entry in entries(relations["denials"]):
        entry.denies = True


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath(name).read_text("utf-8"))


def _members(words: str) -> list[list[str]]:
    return [member.replace("_", " ").split("|") for member in words.split()]
