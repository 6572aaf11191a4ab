"""What the cuda and tensorrt back ends share: one thread at a time, and freeing the device."""

import ctypes
import threading
import weakref
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol

from sba_infer.arrays import Floats, Ints
from sba_infer.backends.cuda import driver
from sba_infer.backends.padding import encode_padded, padded_batches
from sba_infer.bundle import Bundle
from sba_infer.errors import InputError

BATCH = 256


class Runner(Protocol):
    """One batch at a time, in steps that the benchmark can time apart."""

    detail: str
    batch: int  # the most texts that it works on at once

    def current(self) -> AbstractContextManager[None]:
        """The steps are taken inside this, which turns the library's failures into ours."""

    def upload(self, batch: Any) -> None:
        """Takes one of its back end's `batches`."""

    def compute(self) -> None: ...

    def wait(self) -> None:
        """Returns when the device has done all that it was given."""

    def download(self, attention: bool) -> tuple[Floats, Floats | None]:
        """Waits for the results."""

    def free(self) -> None: ...


class GpuBackend:
    """A back end around a runner of padded batches."""

    def __init__(self, runner: Runner, bundle: Bundle) -> None:
        self.detail, self.batch = runner.detail, runner.batch
        self._runner, self._lock = runner, threading.Lock()
        # Runs once: on close(), on collection or at exit, whichever comes first.
        self._free = weakref.finalize(self, _free, runner, self._lock)
        self._dimension = bundle.dimension

    def batches(self, ids: Ints, lengths: Ints) -> Iterator[Any]:
        return padded_batches(ids, lengths, self.batch)

    def encode(self, ids: Ints, lengths: Ints, attention: bool) -> tuple[Floats, Floats | None]:
        run = partial(self._run, attention=attention)
        return encode_padded(run, ids, lengths, attention, self.batch, self._dimension)

    def _run(self, batch: Any, attention: bool) -> tuple[Floats, Floats | None]:
        with self.claimed() as runner:
            runner.upload(batch)
            runner.compute()
            return runner.download(attention)

    @contextmanager
    def claimed(self) -> Iterator[Runner]:
        driver.refuse_after_fork()  # before the lock, which a fork may have copied while held
        with self._lock:
            if not self._free.alive:
                raise InputError("This model is closed. Load it again.")
            with self._runner.current():
                yield self._runner

    def close(self) -> None:
        self._free()


def _free(runner: Runner, lock: threading.Lock) -> None:
    if driver.forked():
        # What it holds is the parent's, and its destructors would call CUDA: never run them.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(runner))
        return
    with lock:
        runner.free()
