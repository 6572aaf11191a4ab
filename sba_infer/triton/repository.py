"""Writes a model repository: a configuration, model.py, and a copy of the bundle."""

import shutil
from dataclasses import replace
from pathlib import Path

from sba_infer import backends
from sba_infer.backends.cuda import engines
from sba_infer.bundle import CONFIG, ENGINES, Bundle
from sba_infer.storage import Output, new_folder

NAME = "sba"  # of the model, in requests
MAX_BATCH = 1024
_CONFIGURATION, _VERSION, _CODE, _BUNDLE = "config.pbtxt", "1", "model.py", "model.sba"
_FILES = (_CONFIGURATION, f"{_VERSION}/{_CODE}", f"{_VERSION}/{_BUNDLE}/*", "*/__pycache__/*")
OUTPUT = Output(
    "a model repository as sba triton wrote it",
    hashed_as="triton",
    holds=tuple(f"{NAME}/{name}" for name in _FILES),
)


def write_repository(bundle: Bundle, out: Path, options: backends.LoadOptions) -> None:
    """Loads nothing, so a repository for a GPU can be written on a machine with none.

    The server settles a precision of "auto", and takes 0 threads for all of its CPUs.
    """
    backend, precision = backends.choose(bundle, options.backend, options.precision)
    OUTPUT.check(out, [bundle.path])
    resolved = replace(options, precision=precision)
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

    with new_folder(out, OUTPUT, inputs=[bundle.path]) as draft:
        (copy := draft / NAME / _VERSION / _BUNDLE).mkdir(parents=True)
        (draft / NAME / _CONFIGURATION).write_bytes("\n".join([*lines, ""]).encode())
        shutil.copyfile(Path(__file__).with_name(_CODE), copy.with_name(_CODE))
        shutil.copyfile(bundle.path / CONFIG, copy / CONFIG)
        for name in bundle.files:
            (copy / Path(name).name).write_bytes(bundle.read(name))
        if backend == "tensorrt":
            for path, record in engines.built_for(bundle, resolved).items():
                engines.save(copy / ENGINES, record, engines.read(path, record))
