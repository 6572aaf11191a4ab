"""Writes a model repository: a configuration, model.py, and a copy of the bundle."""

import hashlib
import shutil
from pathlib import Path

from sba_infer import backends
from sba_infer.backends.cuda import engines
from sba_infer.bundle import CONFIG, ENGINES, Bundle
from sba_infer.storage import Output, holds_only, new_folder

NAME = "sba"  # of the model, in requests
MAX_BATCH = 1024
_CONFIGURATION, _VERSION, _CODE, _BUNDLE = "config.pbtxt", "1", "model.py", "model.sba"


def write_repository(
    bundle: Bundle, out: Path, backend: str, options: backends.LoadOptions
) -> None:
    """Loads nothing, so a repository for a GPU can be written on a machine with none.

    The server settles a precision of "auto", and takes 0 threads for all of its CPUs.
    """
    backend, _ = backends.choose(bundle, backend, options.precision)
    OUTPUT.check(out, [bundle.path])
    parameters = {"backend": backend, "precision": options.precision, "threads": options.threads}
    place = f"KIND_GPU gpus: {options.device}" if backend in backends.ON_GPU else "KIND_CPU"
    lines = [
        'backend: "python"',
        f"max_batch_size: {MAX_BATCH}",
        "dynamic_batching { }",
        f"instance_group {{ count: 1 kind: {place} }}",
        'input { name: "text" data_type: TYPE_STRING dims: 1 }',
        f'output {{ name: "vector" data_type: TYPE_FP32 dims: {bundle.dimension} }}',
    ]
    if not bundle.labels:
        lines.append('input { name: "other" data_type: TYPE_STRING dims: 1 optional: true }')
        lines.append('output { name: "score" data_type: TYPE_FP32 dims: 1 }')
    for key, value in parameters.items():
        lines.append(f'parameters {{ key: "{key}" value {{ string_value: "{value}" }} }}')
    body = "".join(f"{line}\n" for line in lines).encode()

    with new_folder(out, OUTPUT) as draft:
        (copy := draft / NAME / _VERSION / _BUNDLE).mkdir(parents=True)
        (draft / NAME / _CONFIGURATION).write_bytes(_heading(body) + b"\n" + body)
        shutil.copyfile(Path(__file__).with_name(_CODE), copy.with_name(_CODE))
        shutil.copyfile(bundle.path / CONFIG, copy / CONFIG)
        for name in bundle.files:
            (copy / Path(name).name).write_bytes(bundle.read(name))
        if backend == "tensorrt":
            built = engines.records(engines.folder_of(bundle, options.engine_dir))
            for path, record in built.items():
                engines.save(copy / ENGINES, record, path.read_bytes())


def _heading(body: bytes) -> bytes:
    return f"# Written by sba triton ({hashlib.sha256(body).hexdigest()[:16]})".encode()


def _is_repository(folder: Path) -> bool:
    """Not once it has another model or version, or a configuration that was tuned by hand."""
    model = folder / NAME
    if not ((model / _CONFIGURATION).is_file() and (model / _VERSION).is_dir()):
        return False
    heading, _, body = (model / _CONFIGURATION).read_bytes().partition(b"\n")
    return (
        heading == _heading(body)
        and holds_only(folder, NAME)
        and holds_only(model, _CONFIGURATION, _VERSION)
        and holds_only(model / _VERSION, _CODE, _BUNDLE, "__pycache__")
    )


OUTPUT = Output("a model repository as sba triton wrote it", _is_repository, folder=True)
