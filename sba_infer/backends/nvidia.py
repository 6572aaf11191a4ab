"""TensorRT and pycuda, as both the builder and the back end need them."""

import ctypes
import functools
import importlib
import logging
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, TypeVar

from sba_infer.backends.cuda import Gpu
from sba_infer.errors import SbaError, UnavailableError, how_to_install, one_line

log = logging.getLogger(__name__)

T = TypeVar("T")

TENSORRT, RTX = "tensorrt", "tensorrt_rtx"


class TensorRt:
    """TensorRT 10, 11 or TensorRT-RTX, which have one interface."""

    def __init__(self, name: str) -> None:
        self.api = api = _import(name)
        self.name, self.version = name, str(api.__version__)
        if name == TENSORRT and int(self.version.partition(".")[0]) < 10:
            raise UnavailableError(f"{self} is too old. Run: pip install --upgrade tensorrt")
        self._errors = errors = deque[str](maxlen=8)

        # TensorRT's own logger prints to standard output, which is for results.
        class Logger(api.ILogger):  # type: ignore[misc, name-defined]
            def log(self, severity: Any, msg: str) -> None:
                if int(severity) <= int(api.ILogger.Severity.ERROR):
                    errors.append(one_line(msg))
                elif severity == api.ILogger.Severity.WARNING:
                    log.warning("TensorRT: %s", msg)

        self.logger = Logger()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"

    def check(self, result: T | None, action: str, remedy: str = "") -> T:
        """TensorRT fails by returning None or False, and gives the reason to its logger."""
        if result is None or result is False:
            reason = " ".join(self._errors).rstrip(".") or "it gave no reason"
            self._errors.clear()
            raise SbaError(f"{self} could not {action}: {reason}. {remedy}".rstrip())
        self._errors.clear()
        return result

    def check_runs_on(self, gpu: Gpu) -> None:
        if self.name == RTX and gpu.architecture not in self.rtx_architectures():
            raise UnavailableError(
                f"{self} cannot run this model on the {gpu.name} ({gpu.architecture}). "
                f"Use tensorrt. {how_to_install('gpu')}"
            )

    def rtx_architectures(self) -> list[str]:
        """What its engines run on. Not Turing, for which it has no FP32 matrix product."""
        names = self.api.ComputeCapability.__members__
        return [name.lower() for name in names if name.startswith("SM") and name != "SM75"]


def installed(name: str) -> bool:
    return find_spec(name) is not None


@functools.cache  # TensorRT keeps the first logger that it is given, for the life of the process
def load(name: str) -> TensorRt:
    return TensorRt(name)


def tensorrt_for(gpu: Gpu) -> TensorRt:
    name = next(filter(installed, (TENSORRT, RTX)), None)
    if name is None:
        raise UnavailableError(f"tensorrt is not installed. {how_to_install('gpu')}")
    library = load(name)
    library.check_runs_on(gpu)
    return library


@functools.cache
def pycuda() -> Any:
    if not installed("pycuda"):
        raise UnavailableError(
            "pycuda is not installed, and running an engine needs it. "
            "With the CUDA toolkit's nvcc on PATH, run: pip install pycuda"
        )
    return _import("pycuda.driver")


@contextmanager
def current(gpu: Gpu) -> Iterator[None]:
    """Makes the GPU's context this thread's. One that is left so aborts the process at exit."""
    driver = pycuda()
    try:
        context = _primary_context(gpu.number)
        context.push()
        try:
            yield
        finally:
            context.pop()
    except driver.Error as error:
        raise SbaError(
            f"GPU {gpu.number} ({gpu.name}) failed: {one_line(error)}. "
            "Check its memory and state with nvidia-smi."
        ) from error


@functools.cache
def _primary_context(number: int) -> Any:
    """The context that TensorRT, onnxruntime and PyTorch share, which lasts as the process does.

    pycuda cannot release one cleanly. `detach` leaves it on the driver's stack, and the destructor
    calls cuCtxDetach, which is for other contexts. So the destructor is kept from running.
    """
    driver = pycuda()
    driver.init()
    context = driver.Device(number).retain_primary_context()
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(context))
    return context


def _import(name: str) -> Any:
    try:
        with warnings.catch_warnings(action="ignore"):  # pycuda warns of what it then raises
            return importlib.import_module(name)
    except Exception as error:  # a missing or mismatched CUDA library raises all kinds
        raise UnavailableError(
            f"{name} is installed but does not load: {one_line(error)}. "
            "Reinstall it for the CUDA version that nvidia-smi shows."
        ) from error
