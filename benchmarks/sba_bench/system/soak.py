"""Many threads on one model, in flat memory and with the serial bits: python -m sba_bench.soak"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import numpy as np

from sba_bench.memory import resident_mb
from sba_infer import Model
from sba_infer.arrays import Floats
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_table
from sba_infer.data import read_every_text
from sba_infer.errors import SbaError

CALLERS, STAGES = 8, 10
BATCHES = (1, 2, 7, 32, 256, 1000)


def count_wrong(model: Model, texts: list[str], serial: Floats, count: int, seed: int) -> int:
    """Encodes `count` of the texts in batches of mixed sizes, and counts those that differ."""
    rng, wrong = np.random.default_rng(seed), 0
    while count:
        rows = rng.integers(len(texts), size=min(count, rng.choice(BATCHES)))
        vectors = model.encode([texts[row] for row in rows.tolist()])
        wrong += int((vectors != serial[rows]).any(axis=1).sum())
        count -= len(rows)
    return wrong


@click.command(cls=Command)
@model_options
@click.argument("data", metavar="FILE", type=PATH)
@click.option("--texts", "total", type=click.IntRange(CALLERS * STAGES), default=10_000_000)
def main(model: Model, data: Path, total: int) -> None:
    """Compare each vector, bit for bit, with the one that its text has alone."""
    texts = list(dict.fromkeys(read_every_text(data)))
    serial = np.stack([model.encode(text) for text in texts])
    share, wrong, rows = total // (CALLERS * STAGES), 0, []
    with ThreadPoolExecutor(CALLERS) as pool:
        for stage in range(1, STAGES + 1):
            seeds = range(stage * CALLERS, (stage + 1) * CALLERS)
            wrong += sum(pool.map(partial(count_wrong, model, texts, serial, share), seeds))
            rows.append((stage * CALLERS * share, wrong, round(resident_mb())))
    print_table(("texts", "wrong", "resident MB"), rows)
    if wrong:
        raise SbaError(f"{wrong:,} vectors are not the serial ones.")


if __name__ == "__main__":
    main()
