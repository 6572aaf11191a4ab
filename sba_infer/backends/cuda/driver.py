"""NVIDIA's driver: which GPU a device number means, and that GPU's context.

TensorRT, pycuda and onnxruntime each fail in their own way without a GPU, and the last of them in
silence, so the driver itself is asked before any of them is imported.
"""

import ctypes
import functools
import importlib
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sba_infer.errors import SbaError, UnavailableError, one_line
from sba_infer.system import WINDOWS

_DRIVER = "nvcuda.dll" if WINDOWS else "libcuda.so.1"
_NO_DEVICE = 100  # CUDA_ERROR_NO_DEVICE
_ATTRIBUTES = 75, 76, 16  # of a device: its compute capability's two parts, and its multiprocessors
_OLDEST_CUDA, _NEWEST_CUDA = 12, 13

_started_by: int | None = None  # the process in which CUDA was started


class Gpu(NamedTuple):
    number: int
    name: str
    architecture: str  # as in sm86
    cuda: tuple[int, int]  # the newest version that the driver runs
    multiprocessors: int

    def extra(self, library: str) -> str:
        """The extra that installs "cuda", "onnx" or "tensorrt" for this driver."""
        return f"{library}-cu{min(self.cuda[0], _NEWEST_CUDA)}"

    def check_driver(self, library: str, needs: str, otherwise: str) -> None:
        """Within one major version of CUDA, an older driver runs a newer library."""
        if int(needs.partition(".")[0] or 0) > self.cuda[0]:
            raise UnavailableError(f"{library} needs CUDA {needs}. {self.update_or(otherwise)}")

    def update_or(self, otherwise: str) -> str:
        major, minor = self.cuda
        return f"NVIDIA's driver is for CUDA {major}.{minor}: update it, or {otherwise}."

    def failure(self, cause: object) -> SbaError:
        return SbaError(
            f"GPU {self.number} ({self.name}) failed: {one_line(cause)}. Check its free memory "
            "and its state with nvidia-smi, or choose another device or the native back end."
        )


class NoGpuError(UnavailableError):
    """The machine has no GPU, as opposed to one that cannot be used."""

    def __str__(self) -> str:
        return f"There is no GPU to use: {self.args[0]}, or use the native back end."


def find(number: int) -> Gpu:
    global _started_by
    refuse_after_fork()
    try:
        driver = _load_driver()
    except OSError:
        absent = f"NVIDIA's CUDA driver ({_DRIVER}) is not installed"
        raise NoGpuError(f"{absent}. Install it (in Docker, pass --gpus all)") from None

    def check(status: int) -> None:
        if status == _NO_DEVICE:
            raise NoGpuError(
                "the CUDA driver finds none. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
            )
        if status:
            driver.cuGetErrorName(status, ctypes.pointer(name := ctypes.c_char_p()))
            error = f"error {status} ({(name.value or b'unknown').decode()})"
            raise NoGpuError(f"the CUDA driver fails with {error}. Check nvidia-smi")

    def ask(function: Any, *arguments: int) -> int:
        check(function(ctypes.pointer(answer := ctypes.c_int()), *arguments))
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
    major, minor, size = (ask(driver.cuDeviceGetAttribute, each, device) for each in _ATTRIBUTES)
    version = ask(driver.cuDriverGetVersion)  # 12040 for 12.4
    cuda = (version // 1000, version % 1000 // 10)
    gpu = Gpu(number, name.value.decode(errors="replace"), f"sm{major}{minor}", cuda, size)
    gpu.check_driver("Every GPU back end", str(_OLDEST_CUDA), "use the native back end")
    return gpu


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


def import_library(name: str, install: str = "") -> Any:
    """Imports a package that links CUDA's libraries. `install` says how to get it."""
    try:
        with warnings.catch_warnings(action="ignore"):  # pycuda warns of what it then raises
            return importlib.import_module(name)
    except Exception as error:  # a missing or mismatched CUDA library raises all kinds
        if install and isinstance(error, ModuleNotFoundError):
            raise UnavailableError(f"{name} is not installed. {install}") from error
        raise UnavailableError(
            f"{name} is installed but does not load: {one_line(error)}. "
            "Reinstall it for the CUDA version that nvidia-smi shows."
        ) from error


@functools.cache
def pycuda() -> Any:
    return import_library("pycuda.driver", "With CUDA's nvcc on PATH, run: pip install pycuda")


@contextmanager
def current(gpu: Gpu) -> Iterator[None]:
    """Makes the GPU's context this thread's, for pycuda. One left so aborts the process at exit."""
    cuda = pycuda()
    try:
        context = _primary_context(gpu.number)
        context.push()
        try:
            yield
        finally:
            context.pop()
    except cuda.Error as error:
        raise gpu.failure(error) from error


@functools.cache
def _primary_context(number: int) -> Any:
    """The context that TensorRT, onnxruntime and PyTorch share, which lasts as the process does.

    pycuda cannot release one cleanly. `detach` leaves it on the driver's stack, and the destructor
    calls cuCtxDetach, which is for other contexts. So the destructor is kept from running.
    """
    pycuda().init()
    context = pycuda().Device(number).retain_primary_context()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context
