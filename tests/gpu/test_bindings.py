"""The double of TensorRT has only what NVIDIA's bindings have, and takes only what they take.

Our code runs on that double, so this holds our code to the bindings too.
"""

import inspect
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.gpu import double_tensorrt

BINDINGS = Path(sys.prefix) / "tensorrt-bindings"  # the Makefile puts them there
# All that the bindings need of TensorRT's libraries in order to be imported.
SYMBOLS = [
    *(f"createInfer{name}_INTERNAL" for name in ("Builder", "Refitter", "Runtime")),
    *(f"createNvOnnxParser{name}_INTERNAL" for name in ("", "Refitter")),
    *(f"get{name}" for name in ("BuilderPluginRegistry", "NvOnnxParserVersion", "PluginRegistry")),
    "initLibNvInferPlugins",
]
ACCEPTS = {"int": "int|SupportsInt", "bytes": "Buffer", "tuple": "tuple|Dims"}
DESCRIBE = """if True:
    import functools, importlib, json, sys
    api, docs = importlib.import_module(sys.argv[1]), {}
    for name in sys.argv[2:]:
        docs[name] = functools.reduce(getattr, name.split("."), api).__doc__
    print(json.dumps(docs))
"""


def surface(owner, prefix=""):
    """Each public name, and each constructor that takes arguments."""
    for name, value in getattr(owner, "__members__", vars(owner)).items():
        ours = getattr(value, "__module__", None) == double_tensorrt.__name__
        constructor = name == "__init__" and len(inspect.signature(value).parameters) > 1
        if constructor or (not name.startswith("_") and (prefix or ours)):
            yield prefix + name, value
            if inspect.isclass(value):
                yield from surface(value, f"{prefix}{name}.")


def fits(method, real):
    """Whether one of pybind11's signatures takes the method's arguments, and needs no more."""
    given = list(inspect.signature(method).parameters.values())[1:]
    taken = re.findall(r"(\w+): ([\w.]+)( = )?", real.partition(") ->")[0])[1:]
    for parameter, (name, kind, _) in zip(given, taken, strict=False):
        ours = parameter.annotation.__name__
        wanted = r"\w+" if parameter.annotation is parameter.empty else ACCEPTS.get(ours, ours)
        if name != parameter.name or not re.fullmatch(wanted, kind.rpartition(".")[2]):
            return False
    return len(given) <= len(taken) and all(default for *_, default in taken[len(given) :])


@pytest.fixture(params=["10.16", "11.4", "rtx"])
def describe(request, python, tmp_path):
    if request.param == "rtx":
        request.getfixturevalue("rtx")
        return lambda names: json.loads(python(DESCRIBE, "tensorrt_rtx", *names))
    folder = next(BINDINGS.glob(f"{request.param}.*"), None)
    if folder is None:
        pytest.skip("NVIDIA's bindings are not there: `make test` fetches them, on x86-64 Linux")
    (source := tmp_path / "empty.c").write_text("".join(f"void {s}(void) {{}}\n" for s in SYMBOLS))
    for name in ("nvinfer", "nvinfer_plugin", "nvonnxparser"):
        library = tmp_path / f"lib{name}.so.{request.param[:2]}"
        subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    paths = {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(tmp_path)}
    return lambda names: json.loads(python(DESCRIBE, "tensorrt_bindings", *names, **paths))


@pytest.mark.slow
def test_each_name_and_argument_exists(describe):
    used = dict(surface(double_tensorrt))
    assert {"nptype", "ILogger.Severity.ERROR", "Runtime.__init__"} <= used.keys()
    docs = describe(used)
    for name, value in used.items():
        if inspect.isfunction(value) and "." in name:
            signatures = re.findall(r"\w+\(self: .*", docs[name])
            assert any(fits(value, real) for real in signatures), (name, signatures)


@pytest.mark.parametrize(
    "real", ["f(self: A, size: str)", "f(self: A, n: int)", "f(self: A, size: int, more: int)"]
)
def test_another_signature_would_be_noticed(real):
    def ours(self, size: int): ...

    assert fits(ours, "f(self: A, size: typing.SupportsInt, more: int = 0) -> bool")
    assert not fits(ours, real)
