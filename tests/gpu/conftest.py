from importlib.util import find_spec

import pytest

import sba_export
import sba_infer
from tests.gpu.installing import remove_driver


@pytest.fixture
def no_gpu(monkeypatch):
    remove_driver(monkeypatch)


@pytest.fixture
def rtx():
    if not find_spec("tensorrt_rtx"):
        pytest.skip("tensorrt-rtx is not installed: it is the 'rtx' extra, for x86-64 Linux")
    if find_spec("tensorrt"):
        pytest.skip("tensorrt is installed too, and one process should load only one of them")


@pytest.fixture
def on_double(double, bundle, tmp_path):
    """Builds an engine on the double, and loads it. All of them are closed after the test."""
    models = []

    def load(precision="fp32", device=0, **limits):
        options = {"precision": precision, "device": device, "engine_dir": tmp_path / "engines"}
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(sba_export.building, "_check", lambda *_: None)  # it has its own tests
            sba_export.build(bundle, **options, **limits)
        models.append(sba_infer.load(bundle, "tensorrt", **options))
        return models[-1]

    yield load
    for model in models:
        model.close()
