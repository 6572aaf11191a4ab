"""What is timed: our back ends and the baselines, each whole and in its two halves."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

from sba_bench import stock
from sba_bench.timing import Batch, Stage, time_calls
from sba_infer import load
from sba_infer.backends import Backend, BackendOptions
from sba_infer.backends.cuda import driver
from sba_infer.backends.cuda.backend import GpuBackend
from sba_infer.bundle import Bundle
from sba_infer.cpus import ISA_VARIABLE
from sba_infer.errors import require
from sba_infer.model import pipeline_of
from sba_infer.tokenizer import TokenIds, Tokenizer
from sba_train.pkuseg.sources import find_again

NATIVE, STOCK, PYTORCH = "native", "stock", "pytorch-cudnn"


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    detail: str
    whole: Stage  # text in, vector out
    tokenizer: Stage | None
    encoder: Stage | None
    count_tokens: Callable[[Batch], int]
    footprint_job: dict[str, Any] | None
    close: Callable[[], None] = lambda: None
    on_gpu: GpuBackend | None = None
    our_tokens: bool = False  # our network on our tokenizer's ids, so its scores should be ours
    general_runtime: bool = False  # on the CPU, and not written for this network
    trained: bool = True  # a stand-in's weights are not, and have no quality to measure


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(before)


def as_users_call(encode: Callable[[Any], object]) -> Stage:
    """A lone text is passed as a str."""
    return Stage(encode, prepare=lambda texts: texts[0] if len(texts) == 1 else list(texts))


def ours(bundle: Bundle, name: str, settings: BackendOptions) -> Contender:
    model = load(bundle.path, name, **vars(settings))
    tokenizer, backend = pipeline_of(model).tokenizer, pipeline_of(model).backend
    contender = _of_parts(name, settings, tokenizer, backend)
    whole, job = as_users_call(model.encode), loading_job(name, settings)
    return replace(contender, whole=whole, footprint_job=job, close=model.close)


def loading_job(name: str, settings: BackendOptions) -> dict[str, Any]:
    """How `footprint` is to load a back end."""
    engine_dir = settings.engine_dir and str(settings.engine_dir)
    return {**vars(settings), "backend": name, "engine_dir": engine_dir}


def on_path(bundle: Bundle, instruction_set: str, settings: BackendOptions) -> Contender:
    """The native back end on a path other than the one that it would take."""
    with environment(**{ISA_VARIABLE: instruction_set}):
        return replace(ours(bundle, NATIVE, settings), footprint_job=None)


def pytorch(bundle: Bundle, settings: BackendOptions) -> Contender:
    """Our tokenizer and batching, so that only the encoder differs."""
    gpu = driver.find(settings.device)
    for package in ("torch", "onnx"):
        require(package, "train")
    from sba_bench.cudnn import TorchRunner

    backend = GpuBackend(TorchRunner(bundle, settings.precision, gpu), bundle)
    return _of_parts(PYTORCH, settings, bundle.tokenizer(), backend)


def _of_parts(
    name: str, settings: BackendOptions, tokenizer: Tokenizer, backend: Backend
) -> Contender:
    def tokenize(texts: Batch) -> TokenIds:
        return tokenizer.ids(tuple(texts), settings.threads)

    def encode(tokens: TokenIds) -> object:
        return backend.encode(tokens.ids, tokens.lengths, False)[0]

    return Contender(
        name,
        settings.precision,
        backend.detail,
        whole=Stage(lambda texts: encode(tokenize(texts))),
        tokenizer=Stage(tokenize),
        encoder=Stage(encode, prepare=tokenize),
        count_tokens=lambda texts: len(tokenize(texts).ids),
        footprint_job=None,
        close=backend.close,
        on_gpu=backend if isinstance(backend, GpuBackend) else None,
        our_tokens=True,
        general_runtime=name == "onnx-cpu",
    )


def pkuseg_model(bundle: Bundle) -> str | None:
    """The bundle's, as spacy-pkuseg names it."""
    record = bundle.segmenter
    return stock.reference_name(find_again(record)) if record else None


def stock_stack(bundle: Bundle, threads: int, warm_up: list[Batch], scratch: Path) -> Contender:
    """Tuned on the warm-up texts: both forms of the graph are tried at several batch sizes."""
    segmenter = pkuseg_model(bundle)
    tokenize = stock.StockTokenizer(bundle, segmenter)

    encoders = {
        s: stock.StockEncoder(stock.graph_for(bundle, s), bundle.dimension, threads, s.batch)
        for s in stock.settings(len(warm_up[0]))
    }
    rows = [tokenize(batch) for batch in warm_up[: max(1, 1024 // len(warm_up[0]))]]
    seconds: dict[stock.Setting, list[float]] = {setting: [] for setting in encoders}
    for _ in range(3):
        for setting, candidate in encoders.items():
            seconds[setting].append(sum(time_calls(Stage(candidate.run, candidate.pad), rows)))
    best = min(encoders, key=lambda setting: median(seconds[setting]))
    encoder = encoders[best]

    (graph := scratch / "stock.onnx").write_bytes(stock.graph_for(bundle, best))
    return Contender(
        STOCK,
        "fp32",
        f"{'spacy-pkuseg and ' if segmenter else ''}onnxruntime with {best}",
        whole=Stage(lambda texts: encoder.run(encoder.pad(tokenize(texts)))),
        tokenizer=Stage(tokenize),
        # Its padding is left out of the encoder's time, which can only favour it.
        encoder=Stage(encoder.run, prepare=lambda texts: encoder.pad(tokenize(texts))),
        count_tokens=lambda texts: sum(map(len, tokenize(texts))),
        footprint_job={"pkuseg": segmenter, "graph": str(graph), "batch": best.batch},
    )
