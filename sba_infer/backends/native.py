"""The fused C++ encoder."""

from sba_infer import _native
from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Settings
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.cpus import instruction_set

# For over 10,000 tokens at the default size. Each process that loads a model has its own table.
TABLE_BYTES = {"int16": 32 << 20, "fp32": 48 << 20}


class NativeBackend:
    def __init__(self, bundle: Bundle, settings: Settings) -> None:
        self.detail = instruction_set()
        self._threads = settings.threads
        with bundle.blaming(WEIGHTS):
            weights, table = bundle.tensors(WEIGHTS), TABLE_BYTES[settings.precision]
            self.core = _native.Encoder(weights, self.detail, settings.precision, table)

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        return self.core.encode(ids, lengths, self._threads, attention)

    def close(self) -> None:
        """Its memory goes with the last reference, so a call in another thread can finish."""
