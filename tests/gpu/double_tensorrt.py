"""A stand-in for TensorRT, whose engines are the ONNX graph run by onnxruntime on the CPU.

It has the names that we use and no others, and it enforces its annotations. test_bindings.py holds
both to NVIDIA's bindings.
"""

import enum
import functools
import inspect
import pickle

import numpy as np

from sba_infer.backends.onnx import cpu_session
from tests.gpu import double_cuda as cuda

__version__ = "11.0.0"

BuilderFlag = enum.Enum("BuilderFlag", ["TF32"])
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", ["STRONGLY_TYPED"])


def nptype(trt_type):
    return trt_type


def _checked(method):
    signature = inspect.signature(method)

    @functools.wraps(method)
    def call(self, *arguments):
        for name, value in signature.bind(self, *arguments).arguments.items():
            wanted = method.__annotations__.get(name, object)
            assert isinstance(value, wanted), f"{method.__name__}: {name} is {value!r}"
        if isinstance(self, cuda.Held):
            self.use()
        return method(self, *arguments)

    return call


class _Strict:
    def __init_subclass__(cls):
        for name, method in vars(cls).items():
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _checked(method))


class ILogger:
    Severity = enum.IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING"])

    def log(self, severity, msg: str):
        raise NotImplementedError


def _start(logger):
    if cuda.machine.version < 13000:
        logger.log(ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
        raise TypeError("pybind11::init(): factory function returned nullptr")


class INetworkDefinition:
    _graph = None


class OnnxParser(_Strict):
    num_errors = 2

    def __init__(self, network: INetworkDefinition, logger: ILogger):
        self._network = network

    def parse(self, model: bytes):
        self._network._graph = model
        return b"LSTM" in model

    def get_error(self, index: int):
        return f"error {index}"


class IOptimizationProfile(_Strict):
    def __init__(self):
        self._ranges = {}

    def set_shape(self, input: str, min: tuple, opt: tuple, max: tuple):
        self._ranges[input] = (min, max)


class IBuilderConfig(_Strict):
    __slots__ = ("_profiles",)

    def clear_flag(self, flag: BuilderFlag):
        """onnxruntime has no TF32 on the CPU."""

    def add_optimization_profile(self, profile: IOptimizationProfile):
        self._profiles.append(profile._ranges)
        return len(self._profiles) - 1


class Builder(_Strict):
    def __init__(self, logger: ILogger):
        assert cuda.machine.stack(), "a build must know its GPU"
        _start(logger)

    def create_network(self, flags: int):
        assert flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED
        return INetworkDefinition()

    def create_builder_config(self):
        config = IBuilderConfig()
        config._profiles = []
        return config

    def create_optimization_profile(self):
        return IOptimizationProfile()

    def build_serialized_network(self, network: INetworkDefinition, config: IBuilderConfig):
        return pickle.dumps((network._graph, config._profiles))


class Runtime(_Strict, cuda.Held):
    def __init__(self, logger: ILogger):
        _start(logger)
        super().__init__()

    def deserialize_cuda_engine(self, serialized_engine: bytes):
        engine = ICudaEngine()
        graph, engine._profiles = pickle.loads(serialized_engine)
        engine._session = cpu_session(graph, 1)
        return engine


class ICudaEngine(_Strict, cuda.Held):
    def get_tensor_dtype(self, name: str):
        return {"ids": "i4", "lengths": "i4", "vectors": "f4", "attention": "f4"}[name]

    def create_execution_context(self):
        context = IExecutionContext()
        context._session, context._profiles, context._profile = self._session, self._profiles, 0
        context._shapes, context._addresses = {}, {}
        return context


class IExecutionContext(_Strict, cuda.Held):
    def set_optimization_profile_async(self, profile_index: int, stream_handle: int):
        if profile_index >= len(self._profiles):
            raise RuntimeError("Error in set optimization profile async.")
        cuda.enqueue(stream_handle, "profile", lambda: setattr(self, "_profile", profile_index))
        return True

    def set_tensor_address(self, name: str, memory: int):
        self._addresses[name] = memory
        return True

    def set_input_shape(self, name: str, shape: tuple):
        least, most = self._profiles[self._profile][name]
        fits = all(a <= n <= b for a, n, b in zip(least, shape, most, strict=True))
        self._shapes[name] = shape if fits else None
        return fits

    def execute_async_v3(self, stream_handle: int):
        if len(self._addresses) < 4 or not all(map(self._shapes.get, ("ids", "lengths"))):
            return False
        at, session = dict(self._addresses), self._session
        feed = {name: cuda.view(at[name], shape, np.int32) for name, shape in self._shapes.items()}

        def run():
            names = ["vectors", "attention"]
            for name, values in zip(names, session.run(names, feed), strict=True):
                cuda.view(at[name], values.shape, np.float32)[...] = values

        cuda.enqueue(stream_handle, f"compute in profile {self._profile}", run)
        return True
