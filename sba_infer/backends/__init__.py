"""Back ends: ids in, vectors out."""

from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from sba_infer.arrays import Floats, Ints
from sba_infer.bundle import Bundle
from sba_infer.cpus import instruction_set
from sba_infer.errors import InputError, UnavailableError

# What starts each back end, imported only when asked for, and its precisions, fastest first.
_BACKENDS = {
    "native": ("native:NativeBackend", ("int8", "int16", "fp32")),
    "onnx-cpu": ("onnx:OnnxCpuBackend", ("fp32",)),
    "cuda": ("cuda.fused:start", ("fp16",)),
    "onnx-cuda": ("cuda.onnx:OnnxCudaBackend", ("fp16", "fp32")),
    "tensorrt": ("cuda.tensorrt:start", ("fp16", "fp32")),
}
PRECISIONS = {name: precisions for name, (_, precisions) in _BACKENDS.items()}
# Where the CPU has no instruction for a precision, it is never the default.
_SLOWER_THAN_FP32 = {"generic": ("int8", "int16"), "dotprod": ("int16",)}
GPU_GRAPHS = ("onnx-cuda", "tensorrt")  # those that run a bundle's ONNX graphs on a GPU
ON_GPU = ("cuda", *GPU_GRAPHS)


@dataclass(frozen=True)
class LoadOptions:
    """How a bundle is run: the options of `load`. A back end gets them with "auto" resolved."""

    precision: str = "auto"
    threads: int = 0  # 0 is every CPU that the process may use
    device: int = 0
    engine_dir: Path | None = None
    backend: str = "auto"
    checks: tuple[str, ...] | None = None  # those of --checks, in place of the bundle's own


class Backend(Protocol):
    """Safe to call from any number of threads."""

    detail: str  # what it runs on, for reports

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        """One vector for each length and, if asked, one attention weight for each id.

        `ids` holds all the texts' tokens, one text after another, without padding.
        """

    def close(self) -> None:
        """Frees what the garbage collector cannot. A call in another thread may still finish."""
        return None


def choose(bundle: Bundle, backend: str, precision: str) -> tuple[str, str]:
    """Resolves "auto" in a back end's name and in its precision."""
    name = "native" if backend == "auto" else backend
    if not isinstance(name, str) or name not in PRECISIONS:
        raise InputError(f"Unknown back end {backend!r}. Choose from {', '.join(PRECISIONS)}.")
    if name not in ("native", "cuda") and bundle.compact:
        raise UnavailableError(
            f"{bundle.name} has only what the native and cuda back ends need. For the others, "
            f"run sba-export {bundle.name} --out full.sba, and use that."
        )
    offered = PRECISIONS[name]
    if precision == "auto":
        checked = bundle.checked.get(name, ())
        slow = _SLOWER_THAN_FP32.get(instruction_set(), ()) if name == "native" else ()
        return name, next((p for p in offered if p in checked and p not in slow), offered[-1])
    if precision not in offered:
        raise InputError(
            f"The {name} back end has no precision {precision!r}. It has {', '.join(offered)}."
        )
    return name, precision


def start(name: str, bundle: Bundle, options: LoadOptions) -> Backend:
    started: Backend = resolve_name(f"{__name__}.{_BACKENDS[name][0]}")(bundle, options)
    return started
