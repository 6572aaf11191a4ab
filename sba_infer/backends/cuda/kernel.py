"""What fused.cu needs before it can run: its machine code, and the weights in its own layout."""

import hashlib
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sba_infer.arrays import Tensors
from sba_infer.backends.cuda.driver import Gpu, import_library
from sba_infer.errors import SbaError, UnavailableError, how_to_install, one_line
from sba_infer.storage import cache_folder, new_file

SOURCE = Path(__file__).with_name("fused.cu")
TILE = 16  # texts in a block, and the side of a tensor core's matrices


def compiled(gpu: Gpu, units: int, attention: int) -> tuple[str, bytes]:
    """Returns the compiler's name, and the machine code, which is cached where that is allowed."""
    install = how_to_install(extra := gpu.extra("cuda"))
    nvrtc = import_library("cuda.bindings.nvrtc", install)
    try:
        version = "{1}.{2}".format(*nvrtc.nvrtcVersion())
    except RuntimeError as error:  # the bindings load the library at their first call
        raise UnavailableError(f"NVRTC is not installed. {install}") from error
    gpu.check_driver(name := f"NVRTC {version}", version, f"install the '{extra}' extra")
    key = hashlib.sha256(SOURCE.read_bytes()).hexdigest()[:16]
    path = cache_folder() / "kernels" / f"{key}-{version}-{gpu.architecture}-{units}-{attention}"
    with suppress(OSError):
        digest, _, cubin = path.read_bytes().partition(b"\n")
        if digest == hashlib.sha256(cubin).hexdigest().encode():
            return name, cubin
    cubin, log = compile_kernel(nvrtc, gpu.architecture, units, attention)
    if not cubin:
        raise UnavailableError(
            f"{name} cannot compile the kernel: {one_line(log)[:300]}. {install}"
        )
    with suppress(OSError, SbaError), new_file(path) as file:
        file.write(hashlib.sha256(cubin).hexdigest().encode() + b"\n" + cubin)
    return name, cubin


def compile_kernel(nvrtc: Any, architecture: str, units: int, attention: int) -> tuple[bytes, str]:
    """Returns the machine code, which is empty after a failure, and the compiler's log."""
    find = import_library("cuda.pathfinder").find_nvidia_header_directory
    headers = [*filter(None, map(find, ("cudart", "cccl", "nvcc"))), "/usr/local/cuda/include"]
    options = ["--std=c++17", "--ftz=true", "--ptxas-options=-v", *(f"-I{h}" for h in headers)]
    options += [f"-arch=sm_{architecture[2:]}", f"-DUNITS={units}", f"-DATTENTION={attention}"]
    _, program = nvrtc.nvrtcCreateProgram(SOURCE.read_bytes(), b"fused.cu", 0, [], [])
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), [o.encode() for o in options])
    nvrtc.nvrtcGetProgramLog(program, log := bytearray(nvrtc.nvrtcGetProgramLogSize(program)[1]))
    if cubin := bytearray(0 if failed else nvrtc.nvrtcGetCUBINSize(program)[1]):
        nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    return bytes(cubin), log.decode(errors="replace").rstrip("\0")


def round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def laid_out(weights: Tensors, units: int) -> Tensors:
    """The kernel's constant arguments. Layers are padded with zeros, and such a unit stays zero."""
    hidden = weights["lstm.recurrent"].shape[-1]
    if "attention.weight" in weights:
        attention, bias = weights["attention.weight"], weights["attention.bias"]
    else:  # a classifier adds up the two directions, as this layer does
        attention, bias = np.tile(np.eye(hidden), 2), np.zeros(0, np.float32)

    def on_states(matrix: NDArray[Any]) -> NDArray[np.float16]:
        outputs = round_up(len(matrix), units)
        by_direction = matrix.reshape(len(matrix), -1, hidden)
        return _squares(_padded(by_direction, outputs, 2, units).reshape(outputs, -1))

    recurrent = _padded(weights["lstm.recurrent"].reshape(8, hidden, hidden), 8, units, units)
    with np.errstate(over="ignore"):  # beyond FP16 a gate saturates, or the check on loading fails
        return {
            "table": _projections(weights, hidden, units),
            "recurrent": _squares(recurrent.reshape(-1, units)),
            "attention_matrix": on_states(attention),
            "attention_bias": _padded(bias, round_up(len(attention), units)),
            "context": _padded(weights["attention.context"], round_up(len(attention), units)),
            "dense_matrix": on_states(weights["dense.weight"]),
            "dense_bias": weights["dense.bias"],
        }


def _projections(weights: Tensors, hidden: int, units: int) -> NDArray[np.float16]:
    """Each token's word vector after the input layer, by direction, unit and gate."""
    words = weights["embedding"]
    matrix = weights["lstm.input"].reshape(2, 4, hidden, -1).swapaxes(1, 2).reshape(8 * hidden, -1)
    bias = weights["lstm.bias"].reshape(2, 4, hidden).swapaxes(1, 2)
    table = np.zeros((len(words), 2, units, 4), np.float16)
    for first in range(0, len(words), 4096):  # in parts, so that it is never whole in FP32
        rows = slice(first, first + 4096)
        table[rows, :, :hidden] = (words[rows] @ matrix.T).reshape(-1, *bias.shape) + bias
    return table


def _padded(values: NDArray[Any], *shape: int) -> NDArray[Any]:
    return np.pad(values, [(0, new - old) for new, old in zip(shape, values.shape, strict=True)])


def _squares(matrix: NDArray[Any]) -> NDArray[np.float16]:
    """Cuts a matrix into a tensor core's squares, so that a warp reads each from one place."""
    squares = matrix.reshape(len(matrix) // TILE, TILE, -1, TILE).swapaxes(1, 2)
    return np.ascontiguousarray(squares, np.float16)
