"""What the runners on pycuda share: a stream, and buffers that are allocated once."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from numpy.typing import DTypeLike, NDArray

from sba_infer.backends.cuda import driver
from sba_infer.errors import SbaError


class StreamRunner:
    """Only its attributes refer to what the device holds, so that `free` decides when that goes.

    A local variable would outlive the context in a traceback.
    """

    def __init__(self, gpu: driver.Gpu) -> None:
        self._cuda, self._gpu = driver.pycuda(), gpu
        self._stream: Any = None
        self._pinned: dict[str, Any] = {}
        self._buffers: dict[str, Any] = {}  # on the device
        self._objects: dict[str, Any] = {}  # modules, engines and the like, in the order made

    def _start(self, allocate: Callable[[], None]) -> None:
        try:
            with self.current():
                self._stream = self._cuda.Stream()
                allocate()
                self.wait()
        except BaseException:
            self.free()
            raise

    def _allocate_pair(self, name: str, size: int, dtype: DTypeLike) -> None:
        self._pinned[name] = self._cuda.pagelocked_empty(size, dtype)
        self._buffers[name] = self._cuda.mem_alloc(self._pinned[name].nbytes)

    def _send(self, name: str, values: NDArray[Any]) -> None:
        self._pinned[name][: values.size] = values.ravel()
        self._cuda.memcpy_htod_async(
            self._buffers[name], self._pinned[name][: values.size], self._stream
        )

    def _receive(self, shapes: dict[str, tuple[int, ...]]) -> dict[str, NDArray[Any]]:
        """Waits for the start of each buffer. Copies, as a view would keep pinned memory alive."""
        sizes = {name: math.prod(shape) for name, shape in shapes.items()}
        for name, size in sizes.items():
            if size:
                self._cuda.memcpy_dtoh_async(
                    self._pinned[name][:size], self._buffers[name], self._stream
                )
        self.wait()
        return {
            name: self._pinned[name][:size].copy().reshape(shapes[name])
            for name, size in sizes.items()
        }

    @contextmanager
    def current(self) -> Iterator[None]:
        with driver.current(self._gpu):
            try:
                yield
            except BaseException:
                self._drain()  # the next batch must not write to buffers that are still in use
                raise

    def wait(self) -> None:
        self._stream.synchronize()

    def free(self) -> None:
        with suppress(SbaError), driver.current(self._gpu):  # a lost GPU has nothing to give back
            self._drain()
            while self._objects:  # each before what it was made from
                self._objects.popitem()
            self._buffers.clear()
            self._pinned.clear()
            self._stream = None

    def _drain(self) -> None:
        if self._stream is not None:
            with suppress(self._cuda.Error):
                self.wait()
