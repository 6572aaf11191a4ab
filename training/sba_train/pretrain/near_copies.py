"""Hard negatives: a text with one small change that gives it another meaning."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from random import Random
from typing import NamedTuple

import numpy as np

from sba_infer.arrays import Floats
from sba_train.dataset.noise import NUMBER, Cut, english_numeral, numeral
from sba_train.examples import Contrast
from sba_train.normalization import has_chinese

_AUXILIARIES = frozenset(
    ("am is are was were can could do does did will would should must 'm 're 've 'll").split()
)
_NOT_CONTRACTED = {"ca": "can", "wo": "will", "sha": "shall"}
_VERBS = frozenset(("want need have like know think get see remember understand feel use").split())
_TAKE_BU = frozenset(
    (
        "是 能 会 要 想 可以 喜欢 需要 知道 应该 愿意 可能 支持 允许 同意 适合 包括 显示 用 "
        "在 去 让 给 吃 喝 好 够 相信 希望 打算 使用 属于 记得 认识 明白 得 敢 爱 太"
    ).split()
)
_NEGATED = {"with": "without", "有": "没有", "已": "未", "已经": "还没", "always": "never"}
_AFFIRMED = {
    **{negated: plain for plain, negated in _NEGATED.items()},
    **dict.fromkeys(("not", "never", "不", "没", "别", "不要"), ""),
    **{"cannot": "can", "无法": "可以", "无": "有", "不用": "要"},
    **{"不" + word: word for word in _TAKE_BU - {"要", "用"}},
}
_ASKS_EITHER = re.compile(r"(.)[不没]\1|ornot|whynot")  # where a negation changes little
_JOINERS = frozenset(("and or nor & / 和 与 或 跟 及 或者 还是 以及 同 、 vs").split())
_PERSONS = frozenset("我你他她")
_ORDINALS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth".split()
)
_CARDINALS = "|".join(english_numeral(n) for n in (*range(90, 19, -10), *range(19, 1, -1)))
_MEASURES = "个天年月日号岁次元块人位点分小周层楼张件份本台只条种米斤公克倍度期级名家间套杯瓶片晚星"
_ANY_NUMBER = re.compile(
    rf"{NUMBER.pattern}"
    rf"|\b(?:{_CARDINALS})(?:[ -](?:one|hundred|thousand|{_CARDINALS}))*\b"
    rf"|(?<=the )(?P<ordinal>{'|'.join(_ORDINALS)})\b"
    rf"|(?:[二两三四五六七八九十]|一(?=[百千万]))[零一二两三四五六七八九十百千万]*(?=[{_MEASURES}])(?<!十(?=分))",
    re.ASCII,
)
_COMMONEST = 150  # words that are passed over as arguments
_NEIGHBOURS, _NEIGHBOURHOOD = 12, 15_000  # an argument's stand-ins, among the most used words
_ALIKE = 0.3  # the teachers' score from which two words can take each other's place


class Swap(NamedTuple):
    arguments: tuple[str, str]
    text: list[str]
    paraphrase: list[str]
    near_copy: list[str]


class NearCopies:
    """Its opposites, and the words that serve as arguments, come from the written examples."""

    def __init__(
        self, examples: Iterable[Contrast], vectors: Mapping[str, Floats], cut: Cut
    ) -> None:
        """`vectors` has the words' targets, the most used first."""
        self._cut = cut
        self._vectors = dict([*vectors.items()][_COMMONEST:])
        self.swaps: dict[str, Swap] = {}
        opposites: Counter[tuple[str, str]] = Counter()
        for example in examples:
            a, b = cut(example.text), cut(example.near_copy)
            changed = [(x, y) for x, y in zip(a, b, strict=False) if x != y] * (len(a) == len(b))
            if example.kind == "opposite" and len(changed) == 1:
                opposites.update([changed[0], changed[0][::-1]])
            traded = len(changed) == 2 and changed[0] == changed[1][::-1]
            if example.kind == "swap" and traded and self._vectors.keys() >= {*changed[0]}:
                self.swaps[example.text] = Swap(changed[0], a, cut(example.paraphrase), b)

        self._opposites: dict[str, list[str]] = defaultdict(list)
        for (word, opposite), count in opposites.items():
            # "in" and "to" have an opposite in few of their uses.
            common = word not in self._vectors or opposite not in self._vectors
            if not common or (count >= 5 and not (word.isascii() and len(word) < 5)):
                self._opposites[word] += [opposite] * count
        self._arguments = {word for swap in self.swaps.values() for word in swap.arguments}
        self._neighbours: dict[str, list[str]] = {}
        for latin in (True, False):
            words = [word for word in self._vectors if word.isascii() == latin][:_NEIGHBOURHOOD]
            table = np.array([self._vectors[word] for word in words])
            for word in (w for w in self._arguments if w.isascii() == latin and words):
                nearest = np.argsort(-table @ self._vectors[word])[:_NEIGHBOURS]
                self._neighbours[word] = [words[i] for i in nearest]

    def refilled(self, text: str, rng: Random) -> tuple[str, tuple[str, str], Floats] | None:
        """A written swap with similar words as its arguments.

        Gives the text, its paraphrase and near copy, and roughly how the text's target moves.
        """
        if not (swap := self.swaps.get(text)):
            return None
        new = {word: rng.choice(self._neighbours[word]) for word in swap.arguments}
        if len({*new.values()}) < 2:
            return None
        text, paraphrase, near_copy = (" ".join(new.get(w, w) for w in words) for words in swap[1:])
        shift = np.sum([self._vectors[b] - self._vectors[a] for a, b in new.items()], axis=0)
        return text, (paraphrase, near_copy), shift / 3

    def of(self, text: str, kind: str, rng: Random) -> str | None:
        """None where that kind of change does not fit the text."""
        words = self._cut(text)
        change = {"swap": self._swap, "opposite": self._opposite, "negation": _negate}[kind]
        return " ".join(words) if change(words, rng) else None

    def _opposite(self, words: list[str], rng: Random) -> bool:
        if places := [i for i, word in enumerate(words) if self._opposites.get(word)]:
            place = rng.choice(places)
            words[place] = rng.choice(self._opposites[words[place]])
        return bool(places)

    def _swap(self, words: list[str], rng: Random) -> bool:
        """Two words of one sort, a few words apart, that are not just listed together."""
        places = [i for i, word in enumerate(words) if word in self._arguments or word in _PERSONS]
        pairs = [
            (i, j)
            for i in places
            for j in places
            if 1 < j - i <= 5
            and self._of_one_sort(words[i], words[j])
            and not {",", *_JOINERS}.intersection(words[i + 1 : j])
        ]
        if pairs:
            i, j = rng.choice(pairs)
            words[i], words[j] = words[j], words[i]
        return bool(pairs)

    def _of_one_sort(self, a: str, b: str) -> bool:
        if a[:4] in b or b[:4] in a:  # forms of one word
            return False
        if a in _PERSONS or b in _PERSONS:
            return a in _PERSONS and b in _PERSONS
        return bool(np.dot(self._vectors[a], self._vectors[b]) > _ALIKE)


def renumbered(text: str, rng: Random) -> tuple[str, str, str] | None:
    """The text with a new number, with that number written another way, and with another."""
    if not (slots := list(_ANY_NUMBER.finditer(text))):
        return None
    slot, number = rng.choice(slots), _some_number(rng)
    before, after = text[: slot.start()], text[slot.end() :]
    if slot["ordinal"]:
        n, other = rng.sample(range(len(_ORDINALS)), 2)
        digits = f"{n + 1}{('st', 'nd', 'rd', 'th')[min(n, 3)]}"
        forms = [_ORDINALS[n], digits, _ORDINALS[other]]
    else:
        chinese, in_words = has_chinese(text), rng.random() < 0.5
        forms = [
            numeral(n, chinese, rng) if written else str(n)
            for n, written in (
                (number, in_words),
                (number, not in_words),
                (_other_number(number, rng), in_words),
            )
        ]
    return before + forms[0] + after, before + forms[1] + after, before + forms[2] + after


def _other_number(number: int, rng: Random) -> int:
    """Its neighbour, ten times or a tenth of it, or any number of about its size."""
    size = 10 ** (len(str(number)) - 1)
    near = (number + 1, number - 1, number * 10, number // 10, number * 2, _some_number(rng))
    zeros = (number * 10, number // 10) * 2 * (number % 100 == 0)
    others = (*near, *zeros, rng.randint(1, 9) * size, rng.randint(1, 9) * size)
    return rng.choice([other for other in others if other != number and 0 < other < 10**6])


def _some_number(rng: Random) -> int:
    """As people use them: mostly small or round."""
    return rng.randint(1, rng.choice((9, 9, 30, 99))) * 10 ** rng.choice((0, 0, 0, 1, 2, 2, 3, 4))


def _negate(words: list[str], rng: Random) -> bool:
    """Takes a negation out, or else puts one in."""
    if _ASKS_EITHER.search("".join(words)):
        return False
    for i, word in enumerate(words):
        if word == "n't" and i:
            words[i - 1 : i + 1] = [_NOT_CONTRACTED.get(words[i - 1], words[i - 1])]
            return True
        if word in _AFFIRMED:
            words[i] = _AFFIRMED[word]
            return True
    negated = {}
    for i, word in enumerate(words):
        if word in _NEGATED:
            negated[i] = _NEGATED[word]
        elif word in _TAKE_BU:
            negated[i] = "不" + word
        elif word in _VERBS and i and words[i - 1] in ("i", "we", "they"):
            negated[i] = rng.choice(("don't ", "do not ", "never ", "didn't ")) + word
        elif word in _AUXILIARIES and i and words[i + 1 : i + 2] not in (["i"], ["you"]):
            contracts = word in ("is", "are", "was", "do", "does", "did") and rng.random() < 0.6
            negated[i] = word + ("n't" if contracts else " not")
    if negated:
        place = rng.choice([*negated])
        words[place] = negated[place]
    return bool(negated)
