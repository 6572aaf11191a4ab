"""What is timed: our back ends and the stock stack, each whole and in its two halves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

from sba_bench import stock
from sba_bench.timing import Batch, Stage, time_calls
from sba_infer import load
from sba_infer.bundle import Bundle
from sba_train import pkuseg

STOCK = "stock"


@dataclass(frozen=True)
class Contender:
    name: str
    precision: str
    detail: str
    whole: Stage  # text in, vector out
    tokenizer: Stage
    encoder: Stage
    count_tokens: Callable[[Batch], int]
    footprint_job: dict[str, Any]
    close: Callable[[], None] = lambda: None


def ours(bundle: Bundle, name: str, precision: str, threads: int) -> Contender:
    model = load(bundle.path, name, precision, threads)
    tokenizer, backend = model._open()

    def tokenize(texts: Batch) -> Any:
        return tokenizer.ids(tuple(texts), threads)

    return Contender(
        name,
        precision,
        backend.detail,
        whole=Stage(model.encode),
        tokenizer=Stage(tokenize),
        encoder=Stage(lambda t: backend.encode(t.ids, t.lengths, False), prepare=tokenize),
        count_tokens=lambda texts: len(tokenize(texts).ids),
        footprint_job={"backend": name, "precision": precision},
        close=model.close,
    )


def stock_stack(bundle: Bundle, threads: int, warm_up: list[Batch], scratch: Path) -> Contender:
    """Tuned on the warm-up texts: both forms of the graph are tried at several batch sizes."""
    record = bundle.segmenter
    pkuseg_model = stock.reference_name(pkuseg.find_again(record)) if record else None
    tokenize = stock.StockTokenizer(bundle, pkuseg_model)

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
        f"{'spacy-pkuseg and ' if pkuseg_model else ''}onnxruntime with {best}",
        whole=Stage(lambda texts: encoder.run(encoder.pad(tokenize(texts)))),
        tokenizer=Stage(tokenize),
        # Its padding is left out of the encoder's time, which can only favour it.
        encoder=Stage(encoder.run, prepare=lambda texts: encoder.pad(tokenize(texts))),
        count_tokens=lambda texts: sum(map(len, tokenize(texts))),
        footprint_job={"pkuseg": pkuseg_model, "graph": str(graph), "batch": best.batch},
    )
