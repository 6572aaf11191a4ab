"""A stand-in for the CUDA driver and for pycuda.driver, strict where hardware is.

Queued work happens only at synchronisation. Memory has bounds and starts as garbage. Every call,
freeing included, needs the context to be current in the calling thread.
"""

import itertools
import threading
import weakref

import numpy as np


class Error(Exception):
    pass


class MemoryError(Error):
    pass


class Machine:
    """The state of the GPUs, with the few functions of libcuda that are called directly."""

    def __init__(self):
        self.count, self.capability, self.init_status = 2, (8, 6), 0
        self.size = 3  # in multiprocessors
        self.version, self.memory = 13000, 1 << 40  # the driver's CUDA, and the most bytes at once
        self.kernel = None  # what a launch runs: see kernels.py. Without one none compiles
        self.held = weakref.WeakValueDictionary()  # by address or handle
        self.addresses = itertools.count(256, 256)
        self.stacks = {}  # of contexts, by thread
        self.faults = []  # of destructors, which cannot raise
        self.done = []  # the kind of each piece of work

    def cuInit(self, flags):
        return self.init_status

    def cuGetErrorName(self, status, name):
        name[0] = b"CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"

    def cuDriverGetVersion(self, answer):
        answer[0] = self.version

    def cuDeviceGetCount(self, answer):
        answer[0] = self.count

    def cuDeviceGet(self, answer, number):
        answer[0] = number

    def cuDeviceGetName(self, name, size, device):
        name.value = b"Double %d" % device

    def cuDeviceGetAttribute(self, answer, attribute, device):
        answer[0] = {75: self.capability[0], 76: self.capability[1], 16: self.size}[attribute]

    def stack(self):
        return self.stacks.setdefault(threading.get_ident(), [])


machine = Machine()


class Held:
    """Something that lives in the context that was current when it was made."""

    def __init__(self):
        if not machine.stack():
            raise Error("no currently active context")
        self._machine, self.device = machine, machine.stack()[-1]
        self.handle = next(machine.addresses)
        machine.held[self.handle] = self

    def use(self):
        if machine.stack()[-1:] != [self.device]:
            raise Error("invalid device context")

    def __del__(self):
        if "device" in vars(self) and self._machine.stack()[-1:] != [self.device]:
            self._machine.faults.append(f"{type(self).__name__} was freed outside its context")


class Context:
    def __init__(self, number):
        self._number = number

    def push(self):
        machine.stack().append(self._number)

    def pop(self):
        machine.stack().pop()


class Device:
    def __init__(self, number):
        self._number = number

    def retain_primary_context(self):
        return Context(self._number)


class Stream(Held):
    def __init__(self):
        super().__init__()
        self.queue = []

    def synchronize(self):
        self.use()
        queue, self.queue = self.queue, []  # after a failure, a device drops the rest
        del self  # a traceback through pycuda would not keep the stream alive
        while queue:
            kind, work = queue.pop(0)
            work()
            machine.done.append(kind)


class Memory(Held):
    def __init__(self, size):
        assert type(size) is int  # pycuda refuses NumPy's
        super().__init__()
        self.bytes = np.full(size, 0xFF, np.uint8)  # NaN as a float, and -1 as an id

    def __int__(self):
        return self.handle


class Pinned(Memory):
    @property
    def __array_interface__(self):
        return self.bytes.__array_interface__


def init():
    """The driver has been started by then."""


def mem_alloc(size):
    if size > machine.memory:
        raise MemoryError("cuMemAlloc failed: out of memory")
    return Memory(size)


def pagelocked_empty(size, dtype):
    return np.asarray(Pinned(size * np.dtype(dtype).itemsize)).view(dtype)


def memcpy_htod_async(dest, src, stream):
    _copy(dest, src, stream, lambda there: np.copyto(there, src))


def memcpy_dtoh_async(dest, src, stream):
    _copy(src, dest, stream, lambda there: np.copyto(dest, there))


def _copy(memory, host, stream, copy):
    memory.use()
    owner = host
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(owner, Pinned)
    assert host.flags.c_contiguous
    there = view(int(memory), host.shape, host.dtype)
    enqueue(stream.handle, "copy", lambda: copy(there))


def view(address, shape, dtype):
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    if size > len(machine.held[address].bytes):
        raise Error("an illegal memory access was encountered")
    return machine.held[address].bytes[:size].view(dtype).reshape(shape)


def enqueue(handle, kind, work):
    machine.held[handle].use()
    machine.held[handle].queue.append((kind, work))
