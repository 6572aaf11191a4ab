"""Checks and times the index, beside FAISS's flat one: python -m sba_bench.search"""

import random
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median
from typing import Any

import click
import numpy as np

from sba_infer import Index, Model
from sba_infer.cli.command import PATH, Command, model_options
from sba_infer.cli.output import print_figures, print_table
from sba_infer.data import read_every_text
from sba_infer.errors import InputError, require
from sba_infer.model import pipeline_of
from sba_infer.search.entries import Entry, State

_TOP_K = 5
_FAQ = 1000
_QUERIES = 5000
_ROUNDS = 5
_NOISE = 0.03  # in each dimension: a copy scores about 0.95 with its original


def in_turns(calls: Sequence[Callable[[Any], object]], rounds: list[list[Any]]) -> list[float]:
    """Each call's seconds for one input: the median of its rounds."""
    seconds: list[list[float]] = [[] for _ in calls]
    for inputs in rounds:
        for call, times in zip(calls, seconds, strict=True):
            if len(calls) > 1:
                time.sleep(0.15)  # until the other library's threads have stopped spinning
            call(inputs[-1][::-1])
            start = time.perf_counter()
            for given in inputs:
                call(given)
            times.append((time.perf_counter() - start) / len(inputs))
    return list(map(median, seconds))


def dealt(items: list[Any], each: int) -> list[list[Any]]:
    return [items[n * each : (n + 1) * each] for n in range(_ROUNDS)]


def faq(model: Model, texts: list[str], queries: list[str]) -> dict[str, object]:
    index = Index(model)
    index.add(texts[:_FAQ], metadata=[{"answer": text} for text in texts[-_FAQ:]])
    encode, search = in_turns([model.encode, index.search], dealt(queries, _QUERIES // _ROUNDS))
    return {"encode µs": encode * 1e6, "search µs": search * 1e6, "ratio": search / encode}


def one_by_one(model: Model, texts: list[str], count: int) -> dict[str, object]:
    """The cost of a call in each tenth of the way, which is flat if the whole is linear."""
    index, figures = Index(model), dict[str, object]()
    calls = {"add": lambda n: index.add([texts[n % 1000]]), "remove": index.remove}
    for name, call in calls.items():
        tenths = []
        for tenth in np.array_split(range(count), 10):
            start = time.perf_counter()
            for number in tenth.tolist():
                call(number)
            tenths.append((time.perf_counter() - start) / len(tenth) * 1e6)
        figures[f"{name} µs, by tenths of {count:,}"] = " ".join(f"{t:.0f}" for t in tenths)
    return figures


def filled(model: Model, texts: list[str], size: int) -> Index:
    """Where the texts run out, their vectors are used again with noise."""
    vectors = np.resize(model.encode(texts[:size]), (size, model.dimension))
    rng = np.random.default_rng(0)
    for first in range(len(texts), size, 10_000):
        block = vectors[first : first + 10_000]
        block += _NOISE * rng.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    entries: list[Entry] = [(row, texts[row % len(texts)], "null") for row in range(size)]
    index = Index(model)
    index._start(State.of(vectors, entries, size))
    return index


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
        calls *= max(1, 300_000 // len(index))
        calls = min(calls, _QUERIES // _ROUNDS // batch)
        batches = [queries[first : first + batch] for first in range(0, _QUERIES, batch)]
        seconds = in_turns([index.search, stock], dealt(batches, calls))
        rows.append([len(index), batch, *(s * 1e3 for s in seconds), seconds[0] / seconds[1]])
    return rows


@click.command(cls=Command)
@model_options
@click.argument("data", type=PATH, nargs=-1, required=True)
@click.option("--size", "sizes", type=click.IntRange(_TOP_K), multiple=True, default=(10**5, 10**6))
def main(model: Model, data: tuple[Path, ...], sizes: tuple[int, ...]) -> None:
    """Search among DATA's texts: in an FAQ, and in indexes of each --size."""
    texts = list({text: None for path in data for text in read_every_text(path)})
    if len(texts) < _QUERIES + _FAQ:
        raise InputError(f"The data has {len(texts):,} texts, and {_QUERIES + _FAQ:,} are needed.")
    random.Random(0).shuffle(texts)
    queries, texts = texts[:_QUERIES], texts[_QUERIES:]
    require("faiss", "peers")  # so that its thread pools are limited too
    with require("threadpoolctl", "peers").threadpool_limits(pipeline_of(model).threads):
        figures = faq(model, texts, queries) | one_by_one(model, texts, min(sizes))
        print_figures({"threads": pipeline_of(model).threads, **figures}, False)
        rows = [r for n in sizes for r in beside_faiss(model, filled(model, texts, n), queries)]
    print_table(["entries", "queries a call", "index ms", "FAISS ms", "ratio"], rows)


if __name__ == "__main__":
    main()
