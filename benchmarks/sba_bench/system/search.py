"""Checks and times the index, beside FAISS's flat one: python -m sba_bench.search"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click
import numpy as np

from sba_bench.texts import shuffled
from sba_bench.timing import Figures, Stage, Timestamps, Timing, chunks, take_turns
from sba_infer import Index, Model
from sba_infer.cli.command import Command
from sba_infer.cli.options import PATH, model_options
from sba_infer.cli.output import print_figures, print_table
from sba_infer.data import ReadOptions, read_every_text, write_table
from sba_infer.data.table import open_table
from sba_infer.errors import InputError, require
from sba_infer.jobs.search import Matcher
from sba_infer.search.entries import Defaults, State, Stored
from sba_infer.search.index import index_of

_TOP_K = 5
_FAQ = 1000
_QUERIES = 5000
_ROUNDS = 5
_NOISE = 0.03  # in each dimension: a copy scores about 0.95 with its original


def in_turns(inputs: list[Any], each: int, *calls: Callable[[Any], object]) -> list[float]:
    """Each call's seconds for one input, in rounds of `each` inputs."""

    def turn(call: Callable[[Any], object], inputs: list[Any]) -> Timestamps:
        time.sleep(0.15)  # until the other library's threads have stopped spinning
        call(inputs[-1][::-1])
        return Stage(call).turn(inputs)

    turns = take_turns(
        {call: partial(turn, call) for call in calls}, chunks(inputs, each)[:_ROUNDS]
    )
    return [Timing.of(found).per_call for found in turns.values()]


def faq(model: Model, texts: list[str], queries: list[str]) -> Figures:
    index = Index(model)
    index.add(texts[:_FAQ], metadata=[{"answer": text} for text in texts[-_FAQ:]])
    encode, search = in_turns(queries, _QUERIES // _ROUNDS, model.encode, index.search)
    return {"encode µs": encode * 1e6, "search µs": search * 1e6, "ratio": search / encode}


def one_by_one(model: Model, texts: list[str], count: int) -> Figures:
    """The cost of a call in each tenth of the way, which is flat if the whole is linear."""
    index, figures = Index(model), {}
    calls: Figures = {"add": lambda n: index.add([texts[n % 1000]]), "remove": index.remove}
    for name, call in calls.items():
        tenths = np.array_split(np.diff(Stage(call).turn(range(count))[0]) * 1e6, min(10, count))
        figures[f"{name} µs, by tenths of {count:,}"] = " ".join(f"{t.mean():.0f}" for t in tenths)
    return figures


def file_of_queries(model: Model, texts: list[str], entries: int) -> Figures:
    """`sba search --data`, from a CSV file to another file, beside encoding the same queries."""
    queries, index = texts[entries : 11 * entries], Index(model)
    index.add(texts[:entries], metadata=[{"answer": text} for text in texts[-entries:]])
    floor = index.min_score
    with tempfile.TemporaryDirectory() as folder:
        with (data := Path(folder, "queries.csv")).open("wb") as file:
            write_table(file, "csv", ("id", "text"), enumerate(queries))

        def search(suffix: str, top_k: int, _: object) -> None:
            with open_table(data, ReadOptions(), prose=True, whole_rows="streamed") as table:
                matcher = Matcher(model, index, table, top_k, floor)
                matcher.write(matcher.matched(), Path(folder, f"hits{suffix}"), suffix)

        stages = {
            "encode a list": Stage(lambda _: model.encode(queries)),
            "search to CSV": Stage(partial(search, ".csv", 1)),
            "search to JSON Lines": Stage(partial(search, ".jsonl", 5)),
        }
        turns = take_turns({name: stage.turn for name, stage in stages.items()}, [[None]] * 3)
    seconds = {name: Timing.of(found).per_call for name, found in turns.items()}
    return {
        f"{len(queries):,} queries, {name}": f"{each:.2f} s, {seconds['encode a list'] / each:.2f}"
        for name, each in seconds.items()
    }


def filled(model: Model, texts: list[str], size: int) -> Index:
    """Where the texts run out, their vectors are used again with noise."""
    vectors = np.resize(model.encode(texts[:size]), (size, model.dimension))
    rng = np.random.default_rng(0)
    for first in range(len(texts), size, 10_000):
        block = vectors[first : first + 10_000]
        block += _NOISE * rng.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    entries = [Stored(row, texts[row % len(texts)], "null") for row in range(size)]
    return index_of(model, State.of(vectors, entries, size), Defaults())


def beside_faiss(model: Model, index: Index, queries: list[str]) -> list[list[object]]:
    """Both sides start from text. FAISS gives row numbers, and the index gives hits."""
    flat = require("faiss", "peers").IndexFlatIP(model.dimension)
    flat.add(index._state.vectors)

    def stock(texts: list[str]) -> Any:
        return flat.search(model.encode(texts), _TOP_K)[0]

    ours = [[hit.score for hit in hits] for hits in index.search(queries[:100], _TOP_K)]
    if not np.allclose(ours, stock(queries[:100]), rtol=0, atol=1e-5):
        raise click.ClickException("The index and FAISS find different hits.")
    rows: list[list[object]] = []
    for batch, calls in ((1, 10), (16, 2), (256, 1)):
        calls = min(calls * max(1, 300_000 // len(index)), _QUERIES // _ROUNDS // batch)
        seconds = in_turns(chunks(queries, batch), calls, index.search, stock)
        rows.append([len(index), batch, *(s * 1e3 for s in seconds), seconds[0] / seconds[1]])
    return rows


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--size", "sizes", type=click.IntRange(_TOP_K), multiple=True, default=(10**5, 10**6))
def main(model: Model, data: tuple[Path, ...], sizes: tuple[int, ...]) -> None:
    """Search among DATA's texts: in an FAQ, and in indexes of each --size."""
    texts = shuffled(text for path in data for text in read_every_text(path))
    if len(texts) < _QUERIES + _FAQ:
        raise InputError(f"The data has {len(texts):,} texts, and {_QUERIES + _FAQ:,} are needed.")
    queries, texts = texts[:_QUERIES], texts[_QUERIES:]
    require("faiss", "peers")  # so that its thread pools are limited too
    with require("threadpoolctl", "peers").threadpool_limits(model.pipeline.threads):
        figures = faq(model, texts, queries) | one_by_one(model, texts, min(sizes))
        figures |= file_of_queries(model, texts, min(min(sizes) // 10, len(texts) // 11) or 1)
        print_figures({"threads": model.pipeline.threads, **figures}, False)
        rows = [r for n in sizes for r in beside_faiss(model, filled(model, texts, n), queries)]
    print_table(["entries", "queries a call", "index ms", "FAISS ms", "ratio"], rows)


if __name__ == "__main__":
    main()
