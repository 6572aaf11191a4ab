"""What the cuda and tensorrt back ends share: one thread at a time, and freeing the device."""

import ctypes
import threading
import weakref
from contextlib import AbstractContextManager, suppress
from typing import Protocol

from sba_infer.arrays import Floats, Ints
from sba_infer.backends.cuda import driver
from sba_infer.errors import InputError, SbaError

BATCH = 256


class Runner(Protocol):
    """A model on a device."""

    detail: str
    batch: int  # the texts in a padded batch, or 0 if it pads none

    def current(self) -> AbstractContextManager[None]:
        """The other methods are called inside this, which turns a library's failures into ours."""

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        """Leaves no work queued even if it raises, since the next call uses the same buffers."""

    def free(self) -> None: ...


class GpuBackend:
    def __init__(self, runner: Runner) -> None:
        self.detail, self.batch = runner.detail, runner.batch
        self._runner, self._lock = runner, threading.Lock()
        # Runs once: on close(), on collection or at exit, whichever comes first.
        self._free = weakref.finalize(self, _free, runner, self._lock)

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        driver.refuse_after_fork()  # before the lock, which a fork may have copied while held
        with self._lock:
            if not self._free.alive:
                raise InputError("This model is closed. Load it again.")
            with self._runner.current():
                return self._runner.encode(ids, lengths, attention)

    def close(self) -> None:
        self._free()


def _free(runner: Runner, lock: threading.Lock) -> None:
    if driver.forked():
        # What it holds is the parent's, and its destructors would call CUDA: never run them.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runner))
        return
    with lock, suppress(SbaError), runner.current():  # a lost GPU has nothing to give back
        runner.free()
