"""Times the index, beside FAISS's flat one: python -m sba_bench.search"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from sba_bench.bulk import file_beside_list
from sba_bench.texts import shuffled
from sba_bench.timing import Figures, chunks, seconds_in_turns
from sba_infer import Index, Model
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_figures, print_table
from sba_infer.data import read_every_text
from sba_infer.errors import InputError, require

TOP_K, FAQ_ENTRIES, QUERIES, ROUNDS = 5, 1000, 5000, 5
CALLS = {1: 30, 16: 6, 256: 3}  # in a round, by the number of queries in a call


def in_faq(model: Model, texts: list[str], queries: list[str]) -> Figures:
    """One query and then a file of them, against entries that have answers."""
    index, entries = Index(model), texts[:FAQ_ENTRIES]
    index.add(entries, metadata=[{"answer": text} for text in reversed(entries)])
    index.answer_key = "answer"
    encode, search = seconds_in_turns(
        chunks(queries, QUERIES // ROUNDS), model.encode, index.search
    )
    with tempfile.TemporaryDirectory() as folder:
        index.save(path := Path(folder, "faq.index"))
        file = file_beside_list(model, texts, "search", [path], ".csv")
    return {"encode µs": encode * 1e6, "search µs": search * 1e6, **file}


def beside_faiss(model: Model, texts: list[str], queries: list[str]) -> Iterator[list[object]]:
    """Both sides start from text. FAISS gives row numbers, and the index gives hits."""
    index, flat = Index(model), require("faiss", "peers").IndexFlatIP(model.dimension)
    index.add(texts)
    flat.add(model.encode(texts))

    def stock(texts: list[str]) -> Any:
        return flat.search(model.encode(texts), TOP_K)

    for batch, calls in CALLS.items():
        rounds = chunks(chunks(queries, batch), calls)[:ROUNDS]
        seconds = seconds_in_turns(rounds, index.search, stock)
        yield [len(index), batch, *(s * 1e3 for s in seconds), seconds[0] / seconds[1]]


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--size", type=click.IntRange(FAQ_ENTRIES), default=100_000, help="At most.")
def main(model: Model, data: tuple[Path, ...], size: int) -> None:
    """Search among DATA's texts: in an FAQ of 1,000 entries, and in an index of --size."""
    texts = shuffled(text for path in data for text in read_every_text(path))
    if len(texts) < (needed := QUERIES + FAQ_ENTRIES):
        raise InputError(f"The data has {len(texts):,} distinct texts, and {needed:,} are needed.")
    queries, texts, threads = texts[:QUERIES], texts[QUERIES:][:size], model.pipeline.threads
    require("faiss", "peers")  # so that its thread pools are limited too
    with require("threadpoolctl", "peers").threadpool_limits(threads):
        print_figures({"threads": threads, **in_faq(model, texts, queries)}, False)
        header = ["entries", "queries a call", "index ms", "FAISS ms", "ratio"]
        print_table(header, beside_faiss(model, texts, queries))


if __name__ == "__main__":
    main()
