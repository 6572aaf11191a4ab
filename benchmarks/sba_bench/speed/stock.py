"""The stock stack's tokenizer, in Python."""

import contextlib
import io
import re
from collections.abc import Callable, Iterable

from sba_bench.speed.contenders import Tokens
from sba_bench.speed.tuning import flattened
from sba_infer.bundle import Bundle
from sba_infer.errors import require
from sba_train.pkuseg import DOMAINS, Source

_CHINESE = re.compile("[\u3400-\u9fff]")
_RUN = re.compile(r"[\u3400-\u9fff]+|[^\W\u3400-\u9fff]+|\S")


def stock_pkuseg(source: Source, user_words: tuple[str, ...]) -> Callable[[str], Iterable[str]]:
    # spacy-pkuseg adds a domain's dictionary only if it gets the model by name.
    name = source.name if source.name in DOMAINS else str(source.weights.parent)
    with contextlib.redirect_stderr(io.StringIO()):  # it warns of the file that it reads
        segmenter = require("spacy_pkuseg", "train").pkuseg(name, list(user_words))
    cut: Callable[[str], list[str]] = segmenter.cut
    return cut


class StockTokenizer:
    """pkuseg where a text has Chinese and a regular expression elsewhere, then a dictionary.

    A model without pkuseg has its Chinese cut by longest match, as the native tokenizer does.
    """

    def __init__(self, bundle: Bundle, source: Source | None) -> None:
        vocabulary = bundle.vocabulary()
        self._ids = {t: i for i, t in enumerate(vocabulary.tokens, vocabulary.first_id)}
        self._max_tokens = vocabulary.max_tokens
        self._longest = max((len(t) for t in vocabulary.tokens if _CHINESE.match(t)), default=1)
        self._cut = stock_pkuseg(source, vocabulary.user_words) if source else self._longest_matches

    def _longest_matches(self, text: str) -> Iterable[str]:
        for run in _RUN.findall(text):
            while _CHINESE.match(run):
                size = min(self._longest, len(run))
                while size > 1 and run[:size] not in self._ids:
                    size -= 1
                yield run[:size]
                run = run[size:]
            if run:
                yield run

    def __call__(self, texts: Iterable[str]) -> Tokens:
        known, rows = self._ids, []
        for text in texts:
            row: list[int] = []
            cut = self._cut if _CHINESE.search(text) else _RUN.findall
            for word in cut(text.lower()):
                if word in known:
                    row.append(known[word])
                elif word.isascii():
                    row.append(1)
                else:
                    row += [known.get(char, 1) for char in word]
            rows.append(row[: self._max_tokens])
        return flattened(rows)
