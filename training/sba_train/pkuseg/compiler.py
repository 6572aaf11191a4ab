"""From pkuseg's named features to the tables of native/text/segmenter.cpp (see docs/formats.md)."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Tensors
from sba_infer.errors import FormatError

TAGS = 5
LONGEST_WORD = 6
FIRST_LEVEL = 1 << 23  # added to a symbol, it names the trie's node for that symbol alone
SPILL = 64

# Features see these groups of characters as one symbol each. The lack of ｊ is pkuseg's.
SYMBOL_GROUPS = {
    "&": "&-._,|/*:",
    "**Num": "0123456789０１２３４５６７８９几二三四五六七八九十千万亿兆零％",
    "**Letter": "ＡＢＣＤＥＦＧＨＩＪＫＬＭＮＯＰＱＲＳＴＵＶＷＸＹＺ"
    "ａｂｃｄｅｆｇｈｉｋｌｍｎｏｐｑｒｓｔｕｖｗｘｙｚ／・－",
}
_GROUP_OF = {char: symbol for symbol, chars in SYMBOL_GROUPS.items() for char in chars}

# Each table's feature templates, in the order of their weights within a row.
CHAR_TEMPLATES = ("c", "c-1", "c1", "c-2", "c2")
PAIR_TEMPLATES = ("c-1c", "cc1", "c-2c-1")
WORD_TEMPLATES = ("w-1", "w1")
WORD_PAIR_TEMPLATES = ("l", "r")  # after "ww."

Features = dict[str, dict[str, int]]  # template -> what it is filled with -> row of the weights


@dataclass
class RawModel:
    unigram: list[str]
    feature_rows: dict[str, int]
    tag_columns: dict[str, int]
    weights: NDArray[np.float64]  # a row for each feature, then one for each next tag
    dictionary: list[str]


class _Alphabet(dict[str, int]):
    """Numbers symbols from 1 as they are met. One that no text can hold is 0."""

    def __init__(self, possible: Callable[[str], bool]) -> None:
        super().__init__()
        self._possible = possible
        self.size = 1

    def __missing__(self, symbol: str) -> int:
        self[symbol] = self.size if self._possible(symbol) else 0
        self.size += self[symbol] > 0
        return self[symbol]


def compile_model(model: RawModel) -> Tensors:
    features = _by_template(model.feature_rows)
    _check(model, features)
    tags = model.weights.shape[1]
    weights = np.zeros((len(model.weights) - tags + 1, TAGS))  # row -1 is an absent feature's
    weights[:-1, :tags] = model.weights[:-tags]
    edges = np.full((TAGS, TAGS), -np.inf)  # no path enters a tag that the model lacks
    edges[:tags, :tags] = 1.0 + model.weights[-tags:].T
    starts_word = np.zeros(TAGS, np.uint8)
    starts_word[[column for name, column in model.tag_columns.items() if "B" in name]] = 1

    def rows(templates: Sequence[str], fillings: Sequence[str]) -> NDArray[np.float64]:
        columns = [[features.get(t, {}).get(f, -1) for f in fillings] for t in templates]
        return weights[np.array(columns, np.int64).T]

    def fillings(templates: Sequence[str]) -> list[str]:
        return list(dict.fromkeys(f for template in templates for f in features.get(template, ())))

    symbols = _Alphabet(lambda s: s in SYMBOL_GROUPS or (len(s) == 1 and s not in _GROUP_OF))
    tables: Tensors = {"bias": weights[0].copy(), "edges": edges, "starts_word": starts_word}

    pairs = {}
    for filling in fillings(PAIR_TEMPLATES):
        first, _, second = filling.partition(".")
        if symbols[first] and symbols[second]:
            pairs[filling] = symbols[first] << 16 | symbols[second]
    numbers = _add_rows(tables, "pairs", rows(PAIR_TEMPLATES, list(pairs)))
    tables["pairs.slots"] = _hash_table(pairs.values(), numbers)

    spelled = {word: [symbols[s] for s in _symbols_of(word)] for word in sorted(model.unigram)}
    spelled = {w: ids for w, ids in spelled.items() if all(ids) and 2 <= len(ids) <= LONGEST_WORD}
    numbers = _add_rows(tables, "words", rows(WORD_TEMPLATES, list(spelled)))
    words = dict(zip(spelled, numbers, strict=True))
    tables["words.slots"] = _trie(spelled.values(), numbers)

    joins = {}
    for filling in fillings(WORD_PAIR_TEMPLATES):
        star = -1
        while (star := filling.find("*", star + 1)) >= 0:  # "**Num" inside a word has stars too
            if filling[:star] in words and filling[star + 1 :] in words:
                joins[filling] = words[filling[:star]] << 20 | words[filling[star + 1 :]]
    numbers = _add_rows(tables, "word_pairs", rows(WORD_PAIR_TEMPLATES, list(joins)))
    tables["word_pairs.slots"] = _hash_table(joins.values(), numbers)

    raw_symbols = _Alphabet(lambda _: True)
    entries = [[raw_symbols[c] for c in word] for word in sorted(set(model.dictionary) - {""})]
    tables["dictionary.slots"] = _trie(entries, list(range(1, len(entries) + 1)))
    tables["dictionary.size"] = np.array([len(entries)], np.uint32)

    for filling in fillings(CHAR_TEMPLATES):
        symbols[filling]  # numbers the symbols that no pair or word has
    if max(symbols.size, raw_symbols.size) > 1 << 16 or len(words) >= 1 << 20:
        raise FormatError("This pkuseg model has over 65,535 characters or over a million words.")
    tables["chars"] = rows(CHAR_TEMPLATES, ["", *(s for s, number in symbols.items() if number)])
    tables["chars"][0] = 0
    tables["alphabet"] = _alphabet_table(symbols, raw_symbols)
    return {name: np.ascontiguousarray(table) for name, table in tables.items()}


def _by_template(feature_rows: dict[str, int]) -> Features:
    features: Features = {}
    for name, row in feature_rows.items():
        template, _, filling = name.partition(".")
        if template == "ww":
            template, _, filling = filling.partition(".")
        features.setdefault(template, {})[filling] = row
    return features


def _check(model: RawModel, features: Features) -> None:
    rows, tags = model.weights.shape
    if tags > TAGS or sorted(model.tag_columns.values()) != list(range(tags)):
        raise FormatError(f"A pkuseg model has up to {TAGS} tags, each with a column of weights.")
    numbers = model.feature_rows.values()
    if min(numbers, default=-1) < 0 or max(numbers) >= rows - tags:
        raise FormatError("This pkuseg model's features and weights do not belong together.")
    if not np.isfinite(model.weights).all():
        raise FormatError("This pkuseg model's weights are not all finite.")
    # pkuseg's trainer makes no feature of a word's absence, so the decoder never looks for one.
    absent = ("**noWord", "") if "" in model.unigram else ("**noWord",)
    unigram = {*model.unigram, *absent}
    names = [f"{t}." for t in WORD_TEMPLATES if "" in absent and "" in features.get(t, ())]
    for word in absent:
        for template in WORD_PAIR_TEMPLATES:
            names += [
                f"ww.{template}.{f}"
                for f in features.get(template, ())
                if (f.startswith(f"{word}*") and f[len(word) + 1 :] in unigram)
                or (f.endswith(f"*{word}") and f[: -len(word) - 1] in unigram)
            ]
    if names:
        raise FormatError(f"This pkuseg model's feature {names[0]} names no word: not supported.")


def _symbols_of(word: str) -> Iterable[str]:
    if "**" not in word:
        return word
    symbols = []
    while word:
        symbols.append(next((s for s in SYMBOL_GROUPS if word.startswith(s)), word[0]))
        word = word[len(symbols[-1]) :]
    return symbols


def _alphabet_table(symbols: _Alphabet, raw_symbols: _Alphabet) -> NDArray[np.uint16]:
    chars = [c for c in (*symbols, *raw_symbols, *_GROUP_OF) if len(c) == 1]
    table = np.zeros((max(map(ord, chars)) + 1, 2), np.uint16)
    for char in chars:
        table[ord(char)] = symbols.get(_GROUP_OF.get(char, char), 0), raw_symbols.get(char, 0)
    return table


def _add_rows(tables: Tensors, name: str, rows: NDArray[np.float64]) -> list[int]:
    """Stores the rows, in 16 bits where that is exact, and returns their numbers, from 1."""
    scaled = np.rint(rows * 10000.0)
    narrow = ((scaled / 10000.0 == rows) & (np.abs(scaled) < 1 << 15)).all(axis=(1, 2))
    zero = np.zeros((1, *rows.shape[1:]), np.int16)
    tables[f"{name}.narrow"] = np.concatenate([zero, scaled[narrow].astype(np.int16)])
    tables[f"{name}.wide"] = rows[~narrow]
    numbers: list[int] = np.where(
        narrow, narrow.cumsum(), narrow.sum() + (~narrow).cumsum()
    ).tolist()
    return numbers


def _trie(words: Iterable[list[int]], numbers: list[int]) -> NDArray[np.uint64]:
    """Word i's node is numbers[i], which count from 1. Nodes that only begin words follow."""
    edges: dict[int, int] = {}
    next_node = len(numbers) + 1
    # Shortest first, so that a word has its number before a longer one passes through its node.
    for word, number in sorted(zip(words, numbers, strict=True), key=lambda item: len(item[0])):
        node = FIRST_LEVEL | word[0] if len(word) > 1 else 0
        for symbol in word[1:-1]:
            node = edges.setdefault(node << 16 | symbol, next_node)
            next_node += node == next_node
        edges[node << 16 | word[-1]] = number
    return _hash_table(edges, list(edges.values()))


def _hash_table(keys: Iterable[int], values: list[int]) -> NDArray[np.uint64]:
    """Linear probing, half full. Each slot holds a 40-bit key above a 24-bit value."""
    if max(values, default=0) >= FIRST_LEVEL:
        raise FormatError("This pkuseg model has a table of over eight million entries.")
    key_array = np.fromiter(keys, np.uint64)
    entries = key_array << np.uint64(24) | np.array(values, np.uint64)
    hashes = key_array * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(32)
    order = np.argsort(hashes, kind="stable")
    steps = np.arange(len(values))
    homes = 2 * len(values) + 1
    while True:
        # In the order of their homes, each entry takes its home or the slot after its forerunner.
        home: NDArray[Any] = (hashes[order] * np.uint64(homes) >> np.uint64(32)).astype(np.int64)
        places = np.maximum.accumulate(home - steps) + steps
        if places.max(initial=0) < homes + SPILL - 1:  # the last slot stays empty, to stop probes
            slots = np.zeros(homes + SPILL, np.uint64)
            slots[places] = entries[order]
            return slots
        homes *= 2
