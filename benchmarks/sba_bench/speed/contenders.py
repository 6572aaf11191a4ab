"""What is timed: a contender, and our own back ends as contenders.

A back end that `sba_infer.load` knows needs nothing here.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from typing import NamedTuple

from sba_bench.speed import gpu
from sba_bench.texts import Batch
from sba_bench.timing import Stage
from sba_export.parity import Skipped
from sba_infer.arrays import Ints
from sba_infer.backends import LoadOptions
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError
from sba_infer.model import open_model

NATIVE, CUDNN = "native", "pytorch-cudnn"

Tokens = tuple[Ints, Ints]  # all ids, one text after another, and the texts' lengths


class Contender(NamedTuple):
    name: str
    precision: str
    detail: str
    threads: int
    whole: Stage  # text in, vector out
    tokenizer: Stage
    encoder: Stage


def start_ours(
    bundle: Bundle, settings: Iterable[LoadOptions], wanted: str | None, stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    """The back ends that run here, which must include `wanted`, and why the others do not."""
    started, skipped = [], []
    for options in settings:
        try:
            started.append(back_end(bundle, options, stack))
        except UnavailableError as error:
            skipped.append(Skipped(options.backend, options.precision, str(error)))
    if not any(wanted in (None, contender.name) for contender in started):
        raise UnavailableError(next(s.reason for s in skipped if wanted in (None, s.backend)))
    return started, skipped


def back_end(bundle: Bundle, options: LoadOptions, stack: ExitStack) -> Contender:
    """One of our back ends, or PyTorch on a GPU. It stays open until `stack` closes."""

    def tokenize(texts: Batch) -> Tokens:
        return tokenizer.ids(tuple(texts), options.threads)[:2]

    def encode(tokens: Tokens) -> object:
        return backend.encode(*tokens, False)[0]

    if options.backend == CUDNN:  # with our tokenizer and batching: only the encoder differs
        tokenizer, backend = bundle.tokenizer(), gpu.in_pytorch(bundle, options)
        whole = Stage(lambda texts: encode(tokenize(texts)))
    else:
        model = stack.enter_context(open_model(bundle.path, options))
        tokenizer, backend = model.pipeline.tokenizer, model.pipeline.backend
        # Users pass a lone text as a str.
        whole = Stage(model.encode, prepare=lambda texts: texts[0] if len(texts) == 1 else texts)
    parts = whole, Stage(tokenize), Stage(encode, prepare=tokenize)
    return Contender(options.backend, options.precision, backend.detail, options.threads, *parts)
