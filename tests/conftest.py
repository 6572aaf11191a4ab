import importlib.metadata
import json
import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings

import sba_export
import sba_infer
from sba_infer import _native
from sba_infer.backends import GPU_GRAPHS
from sba_infer.backends.cuda import driver
from sba_infer.cli import main
from sba_train import pkuseg
from sba_train.examples import faq, faq_pairs, varied_texts
from tests import made_up
from tests.gpu.installing import install_double

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

USERS_CACHE = pkuseg.cache_folder()
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import onnxruntime themselves

# The packages that take long to install or to import.
HEAVY = "gensim onnx opencc ray sentence_transformers spacy_pkuseg tensorrt_rtx torch".split()
_MISSING = re.compile(
    r"(?:No module named '|import of |\b(?=\w+ is not installed\. It comes))(\w+)"
)


def pytest_addoption(parser):
    parser.addoption(
        "--light",
        action="store_true",
        help="Hide PyTorch and the other heavy packages, and skip what needs a missing package.",
    )


class _NoTorch:
    """SciPy fails on a None in sys.modules, which is how the other packages are hidden."""

    def find_spec(self, name, *_):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)


def pytest_configure(config):
    if config.option.light:
        sys.modules.update(dict.fromkeys(set(HEAVY) - {"torch"}))
        sys.meta_path.insert(0, _NoTorch())


def pytest_runtest_setup(item):
    if sys.platform == "win32" and item.get_closest_marker("posix"):
        pytest.skip("Windows has no such thing")


def _skipped_if_a_package_is_missing(report, node):
    if node.config.option.light and report.failed:
        errors = [line for line in report.longreprtext.splitlines() if line.startswith("E ")]
        for package in _MISSING.findall("\n".join(errors)):
            if not package.startswith(("sba_", "tests")) and package not in sys.stdlib_module_names:
                report.outcome = "skipped"
                report.longrepr = (str(node.path), 0, f"Skipped: --light has no {package}")
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _skipped_if_a_package_is_missing((yield), collector)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _skipped_if_a_package_is_missing((yield), item)


def pytest_make_parametrize_id(val, argname):
    # Archives hold the time, and the processes that share the tests must agree on their names.
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SBA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("SBA_ISA", raising=False)
        yield


@pytest.fixture(scope="session")
def default_pkuseg():
    """The real default model and its compiled file, kept in the user's cache between runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SBA_CACHE_DIR", str(USERS_CACHE))
        try:
            source = pkuseg.find("default")
        except sba_infer.errors.UnavailableError as error:
            pytest.skip(str(error).splitlines()[0])
        return source, pkuseg.compiled(source)


@pytest.fixture(scope="session")
def public_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data sets are not beside the checkout, in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def pkuseg_folder(tmp_path_factory):
    return made_up.pkuseg_model(tmp_path_factory.mktemp("pkuseg"))


@pytest.fixture(scope="session")
def pairs():
    return faq_pairs(faq()[::2])


@pytest.fixture(scope="session")
def texts():
    return varied_texts(600, ("zh", "en"))


@pytest.fixture(scope="session")
def checkpoint(bundle, _own_cache):
    """A small model, which tests/models/make.py trained on `pairs`."""
    # Exporting it again needs the compiled segmenter, which training leaves in the cache.
    config, name = json.loads((bundle / "config.json").read_bytes()), "segmenter.safetensors"
    cached = f"{config['segmenter']['sha256']}.{config['files'][name]['sha256']}.safetensors"
    (folder := pkuseg.cache_folder() / pkuseg.COMPILED).mkdir(parents=True, exist_ok=True)
    shutil.copy(bundle / name, folder / cached)
    return Path(shutil.copy(made_up.MODELS / "faq.pt", bundle.with_suffix(".pt")))


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """The export of `checkpoint`."""
    return shutil.copytree(
        made_up.MODELS / "faq.sba", tmp_path_factory.mktemp("trained") / "model.sba"
    )


@pytest.fixture
def own_bundle(bundle, tmp_path):
    """A copy that a test may damage."""
    return shutil.copytree(bundle, tmp_path / "model.sba")


@pytest.fixture(scope="session")
def model(bundle):
    return sba_infer.load(bundle, precision="fp32")


@pytest.fixture(scope="session")
def need_gpu():
    """Skips for want of a GPU or a package, and for nothing else: other faults must fail."""

    def need(backend):
        try:
            driver.find(0)
        except driver.NoGpuError as error:
            pytest.skip(str(error))
        if backend == "onnx-cuda":
            if not any(importlib.metadata.distributions(name="onnxruntime-gpu")):
                pytest.skip("onnxruntime-gpu is not installed")
        elif backend == "cuda":
            if not any(importlib.metadata.distributions(name="cuda-bindings")):
                pytest.skip("cuda-bindings is not installed")
        elif not any(map(find_spec, ("tensorrt", "tensorrt_rtx"))):
            pytest.skip("tensorrt is not installed")
        elif not find_spec("pycuda"):
            pytest.skip("pycuda is not installed")

    return need


@pytest.fixture
def double(monkeypatch):
    """A stand-in for two GPUs and their libraries, which a test must leave as it found them."""
    machine = install_double(monkeypatch)
    yield machine
    assert (machine.faults, list(machine.held.values())) == ([], [])
    assert not any(machine.stacks.values())


@pytest.fixture(
    scope="session",
    params=[
        *(f"native:{name}" for name in _native.instruction_sets()),
        "onnx-cpu",
        *(pytest.param(name, marks=pytest.mark.gpu) for name in GPU_GRAPHS),
    ],
)
def load_fp32(request, need_gpu, tmp_path_factory):
    """`load`, for each FP32 back end and each path that this CPU has."""
    backend, _, instruction_set = request.param.partition(":")
    if backend in GPU_GRAPHS:
        need_gpu(backend)
    engines, built = tmp_path_factory.mktemp("engines"), set()

    def load(path, **options):
        if backend == "tensorrt" and path not in built:
            sba_export.build(path, precision="fp32", engine_dir=engines)
            built.add(path)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SBA_ISA", instruction_set)
            return sba_infer.load(path, backend, "fp32", engine_dir=engines, **options)

    return load


@pytest.fixture(scope="session")
def each_model(load_fp32, bundle):
    return load_fp32(bundle)


@pytest.fixture
def sba(tmp_path, monkeypatch):
    """Runs the command in an empty folder. A failure must be a message, never a traceback."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, stdin=None):
        result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


@pytest.fixture
def python(tmp_path):
    """Runs code in a new interpreter, and returns what it prints."""

    def run(code, *arguments, **environment):
        done = subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            cwd=tmp_path,
            env=os.environ | {"PYTHONIOENCODING": "utf-8"} | environment,
            timeout=300,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    return run
