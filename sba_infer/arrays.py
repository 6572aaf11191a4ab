"""The array types that the packages share, and safetensors files read in place."""

import json
import math
import mmap
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

Bools = NDArray[np.bool_]
Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Tensors = dict[str, NDArray[Any]]

_DTYPES = {
    "F32": "<f4",
    "F64": "<f8",
    "I8": "i1",
    "I16": "<i2",
    "I32": "<i4",
    "U8": "u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
}
_MOST_AXES = 8


def map_tensors(file: BinaryIO) -> Tensors:
    """Read-only views of a safetensors file. Raises ValueError if it is not one.

    The safetensors package would copy each tensor. Mapped, they cost no time to load, and
    processes share them through the page cache.
    """
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    try:
        header = json.loads(data[8:start])
        header.pop("__metadata__", None)
        return {name: _view(data, start, name, entry) for name, entry in header.items()}
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError) as error:
        raise ValueError("its header is not that of a safetensors file") from error


def _view(data: mmap.mmap, start: int, name: str, entry: dict[str, Any]) -> NDArray[Any]:
    dtype, shape = np.dtype(_DTYPES[entry["dtype"]]), entry["shape"]
    begin, end = entry["data_offsets"]
    if not (
        all(type(number) is int and number >= 0 for number in (*shape, begin, end))
        and len(shape) <= _MOST_AXES
        and begin + math.prod(shape) * dtype.itemsize == end <= len(data) - start
        and (start + begin) % dtype.itemsize == 0  # the native core reads whole values in place
    ):
        raise ValueError(f"its header gives {name!r} an impossible shape or place")
    return np.frombuffer(data, dtype, math.prod(shape), start + begin).reshape(shape)
