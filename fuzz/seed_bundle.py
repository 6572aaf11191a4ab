"""Writes the bundle that the fuzzers start from. It is small, so that they run it often."""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from safetensors.numpy import save_file

from sba_export.writing import write_config, write_files
from sba_infer.storage import new_folder
from sba_train.pkuseg import Source
from sba_train.pkuseg.compiler import compile_model
from tests import made_up

with tempfile.TemporaryDirectory() as scratch, new_folder(Path(sys.argv[1])) as draft:
    folder = made_up.pkuseg_model(Path(scratch))
    model = Source("", folder / "features.pkl", folder / "weights.npz", ()).read()
    model.dictionary = [*model.unigram, *made_up.ALPHABET[:3]]
    model.weights[::2] += 1e-7  # half the rows are then stored in 64 bits
    model.feature_rows = {
        name: row
        for name, row in model.feature_rows.items()
        if not name.startswith("ww.") or row % 20 == 0
    }
    save_file(compile_model(model), compiled := folder / "compiled")
    checkpoint = made_up.untrained(embedding=5, hidden=7, attention=3, dimension=9)
    checkpoint = replace(checkpoint, segmenter={"name": "made up", "sha256": "0" * 64})
    write_config(draft, write_files(draft, checkpoint, compiled))
