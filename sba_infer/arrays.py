"""The array types that the packages share, and safetensors files read in place."""

import json
import math
import mmap
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Ints = NDArray[np.int32]
Tensors = dict[str, NDArray[Any]]

_DTYPES = {
    "F32": "<f4",
    "F64": "<f8",
    "I16": "<i2",
    "I32": "<i4",
    "U8": "u1",
    "U16": "<u2",
    "U32": "<u4",
    "U64": "<u8",
}


def map_tensors(file: BinaryIO) -> Tensors:
    """Read-only views of a safetensors file. Raises ValueError if it is not one.

    The safetensors package would copy each tensor. Mapped, they cost no time to load, and
    processes share them through the page cache.
    """
    data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    start = 8 + int.from_bytes(data[:8], "little")
    try:
        return {
            name: np.frombuffer(
                data,
                _DTYPES[entry["dtype"]],
                math.prod(entry["shape"]),
                start + entry["data_offsets"][0],
            ).reshape(entry["shape"])
            for name, entry in json.loads(data[8:start]).items()
            if name != "__metadata__"
        }
    except (AttributeError, LookupError, OverflowError, RecursionError, TypeError) as error:
        raise ValueError("its header is not that of a safetensors file") from error
