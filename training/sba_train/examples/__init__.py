"""The bundled, model-labelled examples, and the pairs and texts that are made from them."""

import csv
import random
from collections import defaultdict
from importlib.resources import files
from itertools import combinations
from typing import NamedTuple

from sba_infer.data import Pair

_OPENINGS = {
    "zh": ("", "", "", "你好，", "请问", "客服在吗？", "麻烦问下，", "急！"),
    "en": ("", "", "", "Hi, ", "Hello. ", "Quick question: ", "Sorry, ", "Help! "),
}
_ENDINGS = {
    "zh": ("", "", "", "，谢谢", "，在线等", "，单号{}", "，麻烦了"),
    "en": ("", "", "", " Thanks.", " Please help.", " Order {}.", " Any idea?"),
}


class Phrasing(NamedTuple):
    language: str
    topic: str
    intent: str
    text: str


class Contrast(NamedTuple):
    language: str
    kind: str  # how the near copy differs: negation, opposite, number, swap or detail
    text: str
    paraphrase: str
    near_copy: str  # of the text, with another meaning


def everyday() -> list[tuple[Contrast, Contrast]]:
    """Questions and requests on many topics, each in English and in Chinese."""
    return [
        (Contrast("en", kind, *texts[:3]), Contrast("zh", kind, *texts[3:]))
        for kind, *texts in _rows("everyday.tsv")
    ]


def faq() -> list[Phrasing]:
    return [Phrasing(*row) for row in _rows("faq.tsv")]


def unseen_pairs() -> list[Pair]:
    return [Pair(a, b, float(label)) for _, a, b, label in _rows("unseen.tsv")]


def faq_pairs(phrasings: list[Phrasing], seed: int = 0) -> list[Pair]:
    """Every match within a language, each with a negative, which is a hard one half the time."""
    rng = random.Random(seed)
    groups = defaultdict(list)
    for phrasing in phrasings:
        groups[phrasing.language, phrasing.intent].append(phrasing)
    pairs = []
    for (language, intent), group in groups.items():
        others = [p for p in phrasings if p.language == language and p.intent != intent]
        near = [p for p in others if p.topic == group[0].topic] or others
        for a, b in combinations(group, 2):
            negative = rng.choice(rng.choice((near, others)))
            pairs += [Pair(a.text, b.text, 1.0), Pair(rng.choice((a, b)).text, negative.text, 0.0)]
    return pairs


def varied_texts(count: int, languages: tuple[str, ...]) -> list[str]:
    """Distinct texts, in each language by turns: phrasings with greetings, thanks and numbers."""
    rng = random.Random(0)
    phrasings = faq()
    plain = {lang: [p.text for p in phrasings if p.language == lang] for lang in languages}
    texts: dict[str, None] = {}
    while len(texts) < count:
        language = languages[len(texts) % len(languages)]
        ending = rng.choice(_ENDINGS[language]).format(rng.randrange(1000, 10000))
        texts[rng.choice(_OPENINGS[language]) + rng.choice(plain[language]) + ending] = None
    return list(texts)


def _rows(name: str) -> list[list[str]]:
    lines = files(__name__).joinpath(name).read_text(encoding="utf-8").splitlines()
    return list(csv.reader(lines[1:], delimiter="\t", quoting=csv.QUOTE_NONE))
