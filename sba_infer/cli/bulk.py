"""`sba encode`."""

from pathlib import Path

import click

from sba_infer import bulk
from sba_infer.cli.command import PATH, Command, json_option, model_options, reading_options
from sba_infer.cli.display import print_figures, progress
from sba_infer.model import Model
from sba_infer.tables import ReadOptions, read_texts


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="A file of texts, or - for standard input.")
@click.option("--out", type=PATH, required=True, help="The .npy file to write.")
@reading_options
@json_option
def encode(model: Model, data: Path, out: Path, reading: ReadOptions, as_json: bool) -> None:
    """Write each text's vector, in the order of the rows."""
    rows = bulk.save_vectors(model, progress(read_texts(data, reading), "texts"), out)
    print_figures({"texts": rows, "dimension": model.dimension, "out": str(out)}, as_json)
