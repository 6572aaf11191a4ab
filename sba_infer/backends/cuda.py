"""Which GPU a device number means, asked of NVIDIA's driver itself.

TensorRT, pycuda and onnxruntime each fail in their own way without a GPU, and the last of them in
silence, so this is asked before any of them is imported.
"""

import ctypes
import os
from typing import Any, NamedTuple

from sba_infer.errors import UnavailableError

_DRIVER = "libcuda.so.1"
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_MAJOR, _MINOR = 75, 76  # CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_*
_OR_CPU = "or use the native back end."

_started_by: int | None = None  # the process in which CUDA was started


class Gpu(NamedTuple):
    number: int
    name: str
    architecture: str  # as in sm86


class NoGpuError(UnavailableError):
    """The machine has no GPU, as opposed to one that cannot be used."""


def find(number: int) -> Gpu:
    global _started_by
    refuse_after_fork()
    try:
        driver = _load_driver()
    except OSError:
        raise NoGpuError(
            f"There is no GPU to use: NVIDIA's CUDA driver ({_DRIVER}) is not installed. "
            f"Install it (in Docker, pass --gpus all), {_OR_CPU}"
        ) from None

    def check(status: int) -> None:
        if status == _NO_DEVICE:
            raise NoGpuError(
                "There is no GPU to use: the CUDA driver finds none. "
                f"Check nvidia-smi and CUDA_VISIBLE_DEVICES, {_OR_CPU}"
            )
        if status:
            name = ctypes.c_char_p()
            driver.cuGetErrorName(status, ctypes.pointer(name))
            raise NoGpuError(
                f"There is no GPU to use: the CUDA driver fails with error {status} "
                f"({(name.value or b'unknown').decode()}). Check nvidia-smi, {_OR_CPU}"
            )

    def ask(function: Any, *arguments: int) -> int:
        answer = ctypes.c_int()
        check(function(ctypes.pointer(answer), *arguments))
        return answer.value

    check(driver.cuInit(0))
    _started_by = os.getpid()
    if number >= (count := ask(driver.cuDeviceGetCount)):
        raise UnavailableError(
            f"There is no GPU {number}: the CUDA driver finds {count}, numbered from 0. "
            "Choose another device."
        )
    device = ask(driver.cuDeviceGet, number)
    name = ctypes.create_string_buffer(256)
    check(driver.cuDeviceGetName(name, len(name), device))
    major, minor = (ask(driver.cuDeviceGetAttribute, part, device) for part in (_MAJOR, _MINOR))
    return Gpu(number, name.value.decode(errors="replace"), f"sm{major}{minor}")


def forked() -> bool:
    return _started_by not in (None, os.getpid())


def refuse_after_fork() -> None:
    if forked():
        raise UnavailableError(
            "CUDA cannot be used in a process that was forked after a GPU back end was loaded. "
            "Load the model only after the fork, or start workers with the 'spawn' method."
        )


def _load_driver() -> Any:
    return ctypes.CDLL(_DRIVER)
