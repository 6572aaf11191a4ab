"""Bundles with right hashes and wrong contents. Run: .ci/sanitize fuzz bundle

Each must be refused with an SbaError on loading, or else work.
"""

import hashlib
import json
import os
import sys
import warnings
from contextlib import suppress
from typing import Any

import atheris
import numpy as np
from safetensors.numpy import save

with atheris.instrument_imports(include=["sba_infer.bundle"]):
    import sba_infer

from fuzz.choices import SEED, damaged, text
from sba_infer import _native, storage
from sba_infer import bundle as files
from sba_infer.backends import PRECISIONS

NAMES = [files.CONFIG, files.VOCABULARY, files.WEIGHTS, files.NORMALIZATION, files.SEGMENTER]
WHOLE = {name: (SEED.path / name).read_bytes() for name in NAMES}
TENSORS = {name: SEED.tensors(name) for name in NAMES[2:]}
ODD = [None, True, -1, 0, 1, 2**31, 2**64, 1.5, 1e300, float("nan"), "", "F64", [], [0], [[]], {}]
FOLDER = SEED.path.with_name("damaged.sba")


def changed(choices: atheris.FuzzedDataProvider, value: Any) -> Any:
    """The JSON value, with one part at some depth removed or replaced."""
    if value and isinstance(value, dict | list) and choices.ConsumeIntInRange(0, 15):
        value = value.copy()
        key = choices.PickValueInList(list(value if isinstance(value, dict) else range(len(value))))
        if choices.ConsumeIntInRange(0, 7):
            value[key] = changed(choices, value[key])
        else:
            del value[key]
        return value
    if type(value) is int and choices.ConsumeBool():
        return value + choices.ConsumeInt(1)
    return choices.PickValueInList([*ODD, choices.ConsumeUnicode(4)])


def damaged_file(choices: atheris.FuzzedDataProvider, name: str) -> bytes:
    data, how = WHOLE[name], choices.ConsumeIntInRange(0, 7)
    if how == 7:
        place, cut = choices.ConsumeIntInRange(0, 1500), choices.ConsumeIntInRange(0, 8)
        return data[:place] + choices.ConsumeBytes(cut) + data[place + cut :] * bool(cut)
    if name not in TENSORS:
        return json.dumps(changed(choices, json.loads(data))).encode()
    if how < 5:
        return bytes(save(damaged(choices, TENSORS[name])))
    start = 8 + int.from_bytes(data[:8], "little")
    header = json.dumps(changed(choices, json.loads(data[8:start]))).encode()
    header += b" " * (-len(header) % 8)
    return len(header).to_bytes(8, "little") + header + data[start:]


def run(data: bytes) -> None:
    choices = atheris.FuzzedDataProvider(data)
    name = choices.PickValueInList(NAMES)
    content = WHOLE | {name: damaged_file(choices, name)}
    if name == files.CONFIG:
        with suppress(AttributeError, TypeError, ValueError):
            content[name] = storage.with_checksum(json.loads(content[name]))
    else:
        entry = {"bytes": len(content[name]), "sha256": hashlib.sha256(content[name]).hexdigest()}
        config = SEED.config | {"files": SEED.config["files"] | {name: entry}}
        content[files.CONFIG] = storage.with_checksum(config)
    for each in NAMES:
        (FOLDER / each).write_bytes(content[each])

    os.environ["SBA_ISA"] = choices.PickValueInList(_native.instruction_sets())
    precisions = list(PRECISIONS["native"])
    try:
        model = sba_infer.load(FOLDER, "native", choices.PickValueInList(precisions), 1)
    except sba_infer.SbaError:
        return
    texts = [text(choices), text(choices), "退款 order"]
    vectors = model.encode(texts)
    assert vectors.shape == (3, model.dimension)
    assert len(model.explain(texts[0])) == len(model.tokenize(texts[0]))
    assert name == files.WEIGHTS or np.isfinite(vectors).all()
    model.match(texts[0], texts)
    model.probability(texts[0], texts)


FOLDER.mkdir(exist_ok=True)
warnings.simplefilter("ignore")
atheris.Setup(sys.argv, run)
atheris.Fuzz()
