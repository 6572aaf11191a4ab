"""Any text through any compiled segmenter. Run: .ci/sanitize fuzz segmenter"""

import re
import sys

import atheris

from fuzz.choices import SEED, damaged, text
from sba_infer import _native
from sba_infer.bundle import NORMALIZATION, SEGMENTER

SPACE = re.compile(r"\s")
TABLES = SEED.tensors(SEGMENTER)
NORMALIZER = _native.Normalizer(SEED.tensors(NORMALIZATION))


@atheris.instrument_func
def run(data: bytes) -> None:
    choices = atheris.FuzzedDataProvider(data)
    try:
        segmenter = _native.Segmenter(damaged(choices, TABLES))
    except ValueError:
        return
    entries = tuple(text(choices, 4) for _ in range(choices.ConsumeIntInRange(0, 3)))
    user_words = _native.UserDictionary(NORMALIZER, entries)
    while choices.remaining_bytes():  # checking the tables takes longer than cutting a text
        given = text(choices, 100)
        words = segmenter.cut(given, user_words)
        assert all(words)
        # str.split would raise on a value beyond Unicode.
        assert len("".join(words)) == len(given) - len(SPACE.findall(given))


atheris.Setup(sys.argv, run)
atheris.Fuzz()
