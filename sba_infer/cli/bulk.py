"""`sba encode` and `sba evaluate`."""

from pathlib import Path

import click

from sba_infer import bulk
from sba_infer.cli.command import PATH, Command, json_option, model_options, reading_options
from sba_infer.cli.display import print_figures, progress
from sba_infer.model import Model
from sba_infer.tables import ReadOptions, read_pairs, read_texts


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


@click.command(cls=Command)
@model_options
@click.option("--data", type=PATH, required=True, help="Labelled pairs, or - for standard input.")
@reading_options
@json_option
def evaluate(model: Model, data: Path, reading: ReadOptions, as_json: bool) -> None:
    """Measure the model on labelled pairs.

    Gives accuracy, precision, recall and F1 at the model's threshold, AUC, and the Pearson and
    Spearman correlations. Graded labels give the correlations alone.
    """
    pairs = progress(read_pairs(data, reading, labels="graded"), "pairs")
    print_figures(bulk.evaluate(model, pairs), as_json)
