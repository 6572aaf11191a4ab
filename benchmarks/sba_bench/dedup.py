"""Times de-duplication: python -m sba_bench.dedup. `sba_bench.conflicts` grades its decisions."""

import time
from pathlib import Path

import click

from sba_bench.texts import shuffled
from sba_infer import Model, deduplicate
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, SCORE, model_options
from sba_infer.cli.output import print_rows
from sba_infer.data import read_every_text


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--texts", "count", type=click.IntRange(1), default=200_000, help="At most.")
@click.option("--exact", flag_value=True, default=None, help="Never search approximately.")
@click.option("--threshold", type=SCORE, help="By default, that of `sba dedup`.")
def main(
    model: Model, data: tuple[Path, ...], count: int, exact: bool | None, threshold: float | None
) -> None:
    """De-duplicate the distinct texts of DATA, shuffled."""
    texts = shuffled(text for path in data for text in read_every_text(path))[:count]
    start = time.perf_counter()
    dropped = deduplicate(model, texts, threshold, exact=exact).dropped
    seconds = time.perf_counter() - start
    print_rows([{"texts": len(texts), "seconds": seconds, "dropped": len(dropped)}], False)


if __name__ == "__main__":
    main()
