"""What is timed: a contender, and our own back ends as contenders.

A back end that `sba_infer.load` knows needs nothing here.
"""

import logging
import os
import platform
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from sba_bench.speed import gpu
from sba_bench.texts import Batch
from sba_bench.timing import Stage
from sba_export.parity import Skipped
from sba_infer import _native, load
from sba_infer.arrays import Ints
from sba_infer.backends import Backend, LoadOptions
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.bundle import Bundle
from sba_infer.cpus import ISA_VARIABLE
from sba_infer.data import Pair
from sba_infer.errors import SbaError, UnavailableError, one_line

log = logging.getLogger(__name__)

NATIVE, STOCK, CUDNN, MINILM = "native", "stock", "pytorch-cudnn", "minilm"
STATIC_REPOSITORY = "minishlab/potion-base-8M"

Tokens = tuple[Ints, Ints]  # all ids, one text after another, and the texts' lengths


class Job(NamedTuple):
    bundle: Bundle
    texts: list[str]
    batch: int
    backend: str | None  # None is all that can run
    options: LoadOptions = LoadOptions("", threads=1)  # each contender sets the precision
    pairs: list[Pair] | None = None  # labelled ones, if any. With None, only speed is measured
    static: str = STATIC_REPOSITORY  # the peer model2vec's model


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    detail: str
    whole: Stage  # text in, vector out
    tokenize: Callable[[Batch], Tokens] | None = None
    encoder: Stage | None = None  # with it, the tokenizer and the encoder are also timed apart
    loader: Callable[[], Any] | None = None  # for another process: it gives what has `encode`
    gpu_split: Callable[[list[Batch]], tuple[float, float]] | None = None  # copies and compute
    our_tokens: bool = False  # our network on our tokenizer's ids, so its scores should be ours


Starters = Mapping[tuple[str, str], Callable[[], Iterable[Contender]]]  # by name and precision


def start(starters: Starters, skipped: list[Skipped], ours: bool = False) -> list[Contender]:
    """Those that can run here. The reason for each that cannot is added to `skipped`."""
    started: list[Contender] = []
    faults = UnavailableError if ours else Exception  # another project's must not cost the run
    for label, starter in starters.items():
        log.info(f"Preparing {' '.join(label)}.")
        try:
            started += list(starter())
        except faults as error:
            named = f"{type(error).__name__}: {one_line(error)}."
            skipped.append(Skipped(*label, str(error) if isinstance(error, SbaError) else named))
    return started


def as_users_call(encode: Callable[[Any], object]) -> Stage:
    """A lone text is passed as a str."""
    return Stage(encode, prepare=lambda texts: texts[0] if len(texts) == 1 else texts)


def back_end(
    bundle: Bundle, name: str, options: LoadOptions, stack: ExitStack, every_path: bool = False
) -> Iterable[Contender]:
    """It stays open until `stack` closes. `every_path` adds the CPU's other instruction sets."""

    def tokenize(texts: Batch) -> Tokens:
        return tokenizer.ids(tuple(texts), options.threads)[:2]

    def encode(tokens: Tokens) -> object:
        return backend.encode(*tokens, False)[0]

    backend: Backend
    if name == CUDNN:  # with our tokenizer and batching, so that only the encoder differs
        backend = GpuBackend(gpu.TorchRunner(bundle, options), bundle)
        stack.callback(backend.close)
        tokenizer, loader = bundle.tokenizer(), None
        whole = Stage(lambda texts: encode(tokenize(texts)))
    else:
        loader = partial(load, bundle.path, name, **vars(options))
        model = stack.enter_context(loader())
        tokenizer, backend = model.pipeline.tokenizer, model.pipeline.backend
        whole = as_users_call(model.encode)
    split = partial(gpu.split, backend, tokenize) if isinstance(backend, GpuBackend) else None
    parts = whole, tokenize, Stage(encode, prepare=tokenize), loader, split
    yield Contender(name, options.precision, backend.detail, *parts, our_tokens=True)
    for path in _native.instruction_sets() if every_path and name == NATIVE else ():
        if path != backend.detail:
            with patch.dict(os.environ, {ISA_VARIABLE: path}):
                yield from back_end(bundle, name, options, stack)


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
