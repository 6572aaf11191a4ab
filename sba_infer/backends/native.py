"""The fused C++ encoder."""

import os

from sba_infer import _native
from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Settings
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.errors import UnavailableError

ISA_VARIABLE = "SBA_ISA"
TABLE_BYTES = 48 << 20  # input projections for about 12,000 tokens at the default size


def instruction_set() -> str:
    """The CPU's fastest path, unless the environment names one."""
    available = _native.instruction_sets()
    wanted = os.environ.get(ISA_VARIABLE, "").lower() or available[0]
    if wanted not in available:
        raise UnavailableError(
            f"{ISA_VARIABLE}={wanted} is not a path that this CPU runs. "
            f"Choose from {', '.join(available)}, or unset it."
        )
    return wanted


class NativeBackend:
    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self.detail = instruction_set()
        self._threads = settings.threads
        with bundle.blaming(WEIGHTS):
            self._encoder = _native.Encoder(bundle.tensors(WEIGHTS), self.detail, TABLE_BYTES)

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        return self._encoder.encode(ids, lengths, self._threads, attention)

    def close(self) -> None:
        """Its memory goes with the last reference, so a call in another thread can finish."""
