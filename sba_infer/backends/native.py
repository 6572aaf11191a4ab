"""The fused C++ encoder."""

from sba_infer import _native
from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend, LoadOptions
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.cpus import instruction_set

# For over 10,000 tokens at the default size. Each process that loads a model has its own table.
TABLE_BYTES = {"int8": 32 << 20, "int16": 32 << 20, "fp32": 48 << 20}


class NativeBackend(Backend):
    def __init__(self, bundle: Bundle, options: LoadOptions) -> None:
        self.detail = instruction_set()
        self._threads = options.threads
        with bundle.blaming(WEIGHTS):
            weights, table = bundle.tensors(WEIGHTS), TABLE_BYTES[options.precision]
            self.core = _native.Encoder(weights, self.detail, options.precision, table)

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        return self.core.encode(ids, lengths, self._threads, attention)
