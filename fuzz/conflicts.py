"""Any two texts, through the conflict check. Run: .ci/sanitize fuzz conflicts"""

import sys

import atheris

from fuzz.choices import text
from sba_infer.conflicts import KINDS, Conflict, decide, keys
from tests.conflicts.test_properties import PIECES


def words(choices: atheris.FuzzedDataProvider) -> str:
    """Mostly words that the rules know, which random characters would seldom spell."""
    return "".join(
        PIECES[byte % 128 % len(PIECES)] + " " * (byte // 128) if byte < 250 else text(choices, 6)
        for byte in choices.ConsumeBytes(choices.ConsumeIntInRange(0, 12))
    )


@atheris.instrument_func
def run(data: bytes) -> None:
    choices = atheris.FuzzedDataProvider(data)
    parts = [words(choices) for _ in range(6)]
    a = "".join(parts[:5])
    b = "".join(parts[choices.ConsumeIntInRange(0, 5)] for _ in range(5))
    for strict in (False, True):
        there, back = decide([a, b], [b, a], [1, 1], 0, KINDS, strict)[1]
        assert back == (there and Conflict(there.kind, there.b, there.a))
    first, second = keys([a, b], KINDS)
    assert first == second or there


atheris.Setup(sys.argv, run)
atheris.Fuzz()
