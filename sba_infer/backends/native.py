"""The fused C++ encoder."""

from sba_infer import _native
from sba_infer.arrays import Floats, Ints
from sba_infer.backends import Backend, LoadOptions
from sba_infer.bundle import WEIGHTS, Bundle
from sba_infer.cpus import instruction_set

# The table that is filled at load: about 20,000 tokens at width 64, and half as many at 128. It
# grows by up to as many again as other tokens are met. Each process has its own.
TABLE_BYTES = {"int8": 24 << 20, "int16": 24 << 20, "fp32": 36 << 20}


class NativeBackend(Backend):
    def __init__(self, bundle: Bundle, options: LoadOptions) -> None:
        self.detail = instruction_set()
        self._threads = options.threads
        # A bundle names its version of int8's arithmetic, so that its vectors never change.
        in_fixed_point = options.precision == "int8" and bundle.int8_version == 2
        kernel = "int8v2" if in_fixed_point else options.precision
        with bundle.blaming(WEIGHTS):
            weights, table = bundle.tensors(WEIGHTS), TABLE_BYTES[options.precision]
            self.core = _native.Encoder(weights, self.detail, kernel, table)

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        return self.core.encode(ids, lengths, self._threads, attention)
