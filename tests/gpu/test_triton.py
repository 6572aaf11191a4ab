"""Model repositories for Triton: on a double of its Python back end, and in the real server."""

import importlib.util
import json
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import sba_infer
from tests import made_up
from tests.gpu import kernels

TEXTS = ["怎么申请退款", "How do I reset my password?", "", "a\0b"]
OTHERS = ["如何退款", "I forgot my password", "hi", "the weather"]
BACKEND_UTILS = SimpleNamespace(
    get_input_tensor_by_name=lambda request, name: (
        SimpleNamespace(as_numpy=lambda: np.array(request[name], object)[:, None])
        if name in request
        else None
    ),
    Tensor=lambda name, values: (name, values),
    TritonError=str,
    InferenceResponse=lambda output_tensors, error=None: error or dict(output_tensors),
)


@pytest.fixture
def serve(sba, monkeypatch):
    """Writes a repository, and starts its model as Triton would."""
    monkeypatch.setitem(sys.modules, "triton_python_backend_utils", BACKEND_UTILS)
    started = []

    def start(path, *options):
        sba("triton", path, "--out", "models", *options)
        config = Path("models/sba/config.pbtxt").read_text()
        found = re.findall(r'key: "(\w+)" value \{ string_value: "(.*)" \}', config)
        spec = importlib.util.spec_from_file_location("model", "models/sba/1/model.py")
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        parameters = {key: {"string_value": value} for key, value in found}
        started.append(served := module.TritonPythonModel())
        served.initialize(
            {
                "model_config": json.dumps({"parameters": parameters}),
                "model_instance_device_id": "".join(re.findall(r"gpus: (\d+)", config)) or "0",
            }
        )
        return served

    yield start
    for served in started:
        served.finalize()


def utf8(texts):
    return [text.encode() for text in texts]


def test_each_request_of_a_batch_gets_its_own_answer(serve, bundle, model):
    served = serve(bundle, "--precision", "fp32")
    good = [{"text": utf8(TEXTS), "other": utf8(OTHERS)}, {"text": utf8(OTHERS[:1])}]
    bad = [{"text": [b"\xff"]}, {"text": [b"a" * 1_000_001]}]
    for requests in (good, good + bad):
        pairs, alone, *errors = served.execute(requests)
        np.testing.assert_array_equal(pairs["vector"], model.encode(TEXTS), strict=True)
        np.testing.assert_allclose(pairs["score"], model.score(TEXTS, OTHERS)[:, None], atol=1e-6)
        assert alone.keys() == {"vector"}
        np.testing.assert_array_equal(alone["vector"], model.encode(OTHERS[:1]), strict=True)
    assert "utf-8" in errors[0]
    assert "over 1 MB" in errors[1]


@pytest.mark.parametrize("backend", ["cuda", "tensorrt"])
def test_a_gpu_back_end_takes_its_device_and_engine(
    double, on_double, serve, bundle, model, backend
):
    on_double("fp16").close()
    double.kernel = kernels.by_native(bundle)
    served = serve(bundle, "--backend", backend, "--device", 1, "--engine-dir", "engines")
    assert {each.device for each in double.held.values()} == {1}
    (answer,) = served.execute([{"text": utf8(TEXTS)}])
    np.testing.assert_allclose(answer["vector"], model.encode(TEXTS), atol=5e-3)


def test_a_classifier_has_no_scores(sba, tmp_path):
    made_up.random_bundle(tmp_path / "c", classes="ab")
    sba("triton", "c", "--out", "models")
    config = Path("models/sba/config.pbtxt").read_text()
    assert re.findall(r'name: "(\w+)".* dims: (\d+)', config) == [("text", "1"), ("vector", "2")]


@pytest.mark.parametrize("added", ["mine", "sba/2", "sba/1/mine.py", "sba/config.pbtxt"])
def test_only_an_unchanged_repository_is_replaced(sba, bundle, added):
    for _ in range(2):
        sba("triton", bundle, "--out", "models")
    with Path("models", added).open("a") as file:
        file.write("# mine\n")
    assert "will not be replaced" in sba("triton", bundle, "--out", "models", status=1).stderr


def test_a_repository_that_could_not_load_is_never_written(sba, bundle, on_double):
    on_double("fp32").close()
    for arguments, remedy in [
        (["base-1"], "sba-export base-1"),
        ([bundle], "no fp16 engine of this model. Run: sba-build"),
        ([bundle, "--engine-dir", "engines"], "no fp16 engine of this model. Run: sba-build"),
    ]:
        refused = sba("triton", *arguments, "--out", "models", "--backend", "tensorrt", status=1)
        assert remedy in refused.stderr
        assert not Path("models").exists()


CLIENT = """if True:
    import json, sys, time
    import numpy as np, tritonclient.http as http
    client = http.InferenceServerClient(sys.argv[1], concurrency=16)
    for _ in range(1200):
        try:
            if client.is_model_ready("sba"):
                break
        except OSError:
            pass
        time.sleep(0.1)

    def inputs(**columns):
        return [
            http.InferInput(name, [len(texts), 1], "BYTES").set_data_from_numpy(
                np.array(texts, object)[:, None]
            )
            for name, texts in columns.items()
        ]

    texts, others = ([text.encode() for text in side] for side in json.loads(sys.argv[2]))
    pairs = client.infer("sba", inputs(text=texts, other=others))
    singles = [client.async_infer("sba", inputs(text=[text])) for text in texts * 8]
    answers = {name: pairs.as_numpy(name).tolist() for name in ("vector", "score")}
    answers["singles"] = [each.get_result().as_numpy("vector")[0].tolist() for each in singles]
    answers["batching"] = "dynamic_batching" in client.get_model_config("sba")
    try:
        client.infer("sba", inputs(text=[b"\\xff"]))
    except http.InferenceServerException as error:
        answers["error"] = str(error)
    print(json.dumps(answers))
"""


@pytest.mark.slow
def test_a_real_server_gives_encodes_vectors_to_tritons_client(sba, python, tmp_path):
    if not (installed := os.environ.get("SBA_TEST_TRITON")):
        pytest.skip("SBA_TEST_TRITON names no Triton, which is a large install: see docs/gpu.md")
    sba("triton", "base-1", "--out", "models")
    triton = Path(installed, "pytriton", "tritonserver")
    backends = shutil.copytree(triton / "backends", tmp_path / "backends")
    stubs = triton / "python_backend_stubs" / sysconfig.get_python_version()
    shutil.copy(stubs / "triton_python_backend_stub", backends / "python")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    command = [triton / "bin" / "tritonserver", "--model-repository=models"]
    command += [f"--backend-directory={backends}", f"--http-address={host}", f"--http-port={port}"]
    command += ["--allow-grpc=false", "--allow-metrics=false", "--exit-timeout-secs=5"]
    # Its Python back end takes the environment of the python3 on PATH, and needs NumPy 1 there.
    venv.create(folder := tmp_path / "venv", symlinks=True)
    checkout, ours = Path(sba_infer.__file__).parents[1], sysconfig.get_path("purelib")
    paths = f"{installed}\n{checkout}\nimport site; site.addsitedir({ours!r})\n"
    (next(folder.glob("lib/*/site-packages")) / "packages.pth").write_text(paths)
    environment = os.environ | {
        "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": f"{sysconfig.get_config_var('LIBDIR')}:{installed}/nvidia_pytriton.libs",
    }
    with subprocess.Popen(command, env=environment) as server:
        try:
            arguments = (f"{host}:{port}", json.dumps([TEXTS, OTHERS]))
            answers = json.loads(python(CLIENT, *arguments, PYTHONPATH=installed))
        finally:
            server.terminate()

    model = sba_infer.load("base-1")
    np.testing.assert_array_equal(answers["vector"], model.encode(TEXTS))
    np.testing.assert_array_equal(answers["singles"], model.encode(TEXTS * 8))
    np.testing.assert_allclose(np.ravel(answers["score"]), model.score(TEXTS, OTHERS), atol=1e-6)
    assert answers["batching"]
    assert "utf-8" in answers["error"]
