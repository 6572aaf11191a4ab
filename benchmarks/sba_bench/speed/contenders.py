"""What is timed: a contender, and our own back ends as contenders.

A back end that `sba_infer.load` knows needs nothing here.
"""

import logging
import platform
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sba_bench.speed import gpu
from sba_bench.texts import Batch
from sba_bench.timing import Stage
from sba_export.parity import Skipped
from sba_infer.arrays import Ints
from sba_infer.backends import Backend, LoadOptions
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.bundle import Bundle
from sba_infer.errors import SbaError, UnavailableError, one_line
from sba_infer.model import open_model

log = logging.getLogger(__name__)

NATIVE, STOCK, CUDNN = "native", "stock", "pytorch-cudnn"
PAPER, ONNXRUNTIME, MINILM = "paper", "onnxruntime", "minilm"

Tokens = tuple[Ints, Ints]  # all ids, one text after another, and the texts' lengths


class Job(NamedTuple):
    bundle: Bundle
    texts: list[str]
    batch: int
    backend: str | None  # None means all that can run.
    options: LoadOptions = LoadOptions(threads=1)  # Each contender sets its back end and precision.


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    detail: str
    whole: Stage  # text in, vector out
    tokenize: Callable[[Batch], Tokens]
    encoder: Stage | None = None  # With it, the tokenizer and the encoder are also timed apart.


Starters = Mapping[tuple[str, str], Callable[[], Contender]]  # by name and precision


def start(starters: Starters, skipped: list[Skipped], ours: bool = False) -> list[Contender]:
    """The contenders that can run here. The reason for each that cannot is added to `skipped`."""
    started = []
    faults = UnavailableError if ours else Exception  # another project's must not cost the run
    for label, starter in starters.items():
        log.info(f"Preparing {' '.join(label)}.")
        try:
            started.append(starter())
        except faults as error:
            named = f"{type(error).__name__}: {one_line(error)}."
            skipped.append(Skipped(*label, str(error) if isinstance(error, SbaError) else named))
    return started


def back_end(bundle: Bundle, options: LoadOptions, stack: ExitStack) -> Contender:
    """One of our back ends, or PyTorch on a GPU. It stays open until `stack` closes."""

    def tokenize(texts: Batch) -> Tokens:
        return tokenizer.ids(tuple(texts), options.threads)[:2]

    def encode(tokens: Tokens) -> object:
        return backend.encode(*tokens, False)[0]

    backend: Backend
    if options.backend == CUDNN:  # with our tokenizer and batching: only the encoder differs
        tokenizer = bundle.tokenizer()
        backend = GpuBackend(gpu.TorchRunner(bundle, options))
        stack.callback(backend.close)
        whole = Stage(lambda texts: encode(tokenize(texts)))
    else:
        model = stack.enter_context(open_model(bundle.path, options))
        tokenizer, backend = model.pipeline.tokenizer, model.pipeline.backend
        # Users pass a lone text as a str.
        whole = Stage(model.encode, prepare=lambda texts: texts[0] if len(texts) == 1 else texts)
    parts = whole, tokenize, Stage(encode, prepare=tokenize)
    return Contender(options.backend, options.precision, backend.detail, *parts)


def cpu_name() -> str:
    with suppress(OSError):
        if found := re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()):
            return found[1]
    return platform.processor() or platform.machine()
