"""TensorRT's Python package, as both the builder and the back end need it."""

import functools
import logging
from collections import deque
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any, TypeVar

from sba_infer.backends.cuda.driver import Gpu, import_library
from sba_infer.errors import SbaError, UnavailableError, how_to_install, one_line

log = logging.getLogger(__name__)

T = TypeVar("T")

TENSORRT, RTX = "tensorrt", "tensorrt_rtx"


class TensorRt:
    """TensorRT 10, 11 or TensorRT-RTX, which have one interface."""

    def __init__(self, name: str) -> None:
        self.api = api = import_library(name)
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
        reason = " ".join(self._errors).rstrip(".") or "it gave no reason"
        self._errors.clear()
        if result is None or result is False:
            raise SbaError(f"{self} could not {action}: {reason}. {remedy}".rstrip())
        return result

    def attempt(self, function: Callable[..., T], *arguments: object) -> T | None:
        """For `check`, of the few calls that fail by raising."""
        try:
            return function(*arguments)
        except (RuntimeError, TypeError) as error:  # a constructor's failure is a TypeError
            if not self._errors:  # what it has logged says more
                self._errors.append(one_line(error))
            return None

    def start(self, constructor: Callable[..., T], gpu: Gpu | None) -> T:
        """A Builder or a Runtime. These start CUDA, so a driver that is too old shows here."""
        remedy = gpu.update_or(f"install the '{gpu.extra('tensorrt')}' extra") if gpu else ""
        return self.check(self.attempt(constructor, self.logger), "start", remedy)

    def architectures(self, gpu: Gpu | None) -> list[str]:
        """What its engines run on. For RTX, not Turing, where it has no FP32 matrix product."""
        if gpu and self.name != RTX:
            return [gpu.architecture]
        names = self.api.ComputeCapability.__members__
        return [name.lower() for name in names if name.startswith("SM") and name != "SM75"]


# TensorRT keeps the first logger that it is given, for the life of the process.
load = functools.cache(TensorRt)


def for_gpu(gpu: Gpu) -> TensorRt:
    name = next(filter(find_spec, (TENSORRT, RTX)), None)
    install = how_to_install(gpu.extra("tensorrt"))
    if name is None:
        raise UnavailableError(f"tensorrt is not installed. {install}")
    if gpu.architecture not in (library := load(name)).architectures(gpu):
        raise UnavailableError(
            f"{library} cannot run this model on the {gpu.name} ({gpu.architecture}). "
            f"Use tensorrt. {install}"
        )
    return library
