"""Starts every peer that can run here, and keeps the reason for each that cannot."""

import logging
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar

from sba_bench.contenders import Contender, environment
from sba_bench.peers import models, segmenters
from sba_bench.peers.runtimes import Runtimes
from sba_bench.peers.segmenters import Segmenter
from sba_bench.timing import Batch
from sba_export.parity import Skipped
from sba_infer.bundle import Bundle
from sba_infer.errors import SbaError, UnavailableError, one_line, require
from sba_train.normalization import has_chinese

log = logging.getLogger(__name__)

T = TypeVar("T")
Starters = dict[tuple[str, str], Callable[[], Iterator[T]]]  # by name and precision


def start_encoders(
    bundle: Bundle, threads: int, warm_up: list[Batch], stack: ExitStack
) -> tuple[list[Contender], list[Skipped]]:
    """They keep to `threads` until `stack` closes."""
    parallel = str(threads > 1).lower()
    stack.enter_context(
        environment(RAYON_NUM_THREADS=str(threads), TOKENIZERS_PARALLELISM=parallel)
    )
    with suppress(UnavailableError):
        torch = require("torch", "train")
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
    runtimes = Runtimes(bundle, threads, warm_up)
    return _start(
        {
            ("pytorch", "fp32"): runtimes.pytorch,
            ("onnxruntime", "fp32"): runtimes.onnxruntime,
            ("onnxruntime", "int8"): runtimes.onnxruntime_int8,
            ("openvino", "fp32"): runtimes.openvino,
            (models.MINILM, "int8"): lambda: models.minilm(threads, warm_up),
            (models.MODEL2VEC, "fp32"): models.model2vec,
        }
    )


def start_segmenters(
    bundle: Bundle, warm_up: list[Batch], scratch: Path
) -> tuple[list[Segmenter], list[Skipped]]:
    # Ours is last, so that the others have pushed its rows for these texts out of the caches.
    starters: Starters[Segmenter] = {
        ("pkuseg", "segmenter"): lambda: segmenters.pkuseg(bundle),
        ("jieba", "segmenter"): lambda: segmenters.jieba(scratch),
        ("rjieba", "segmenter"): segmenters.rjieba,
        (segmenters.OURS, "segmenter"): lambda: segmenters.ours(bundle),
    }
    if not bundle.segmenter:
        reason = "The model has no segmenter."
    elif not any(has_chinese(text) for batch in warm_up for text in batch):
        reason = "The texts have no Chinese."
    else:
        return _start(starters)
    return [], [Skipped(*label, reason) for label in starters]


def _start(starters: Starters[T]) -> tuple[list[T], list[Skipped]]:
    started: list[T] = []
    skipped = []
    for label, start in starters.items():
        log.info(f"Preparing {' '.join(label)}.")
        try:
            started += list(start())
        except SbaError as error:
            skipped.append(Skipped(*label, str(error)))
        except Exception as error:  # another project's fault must not cost the whole run
            skipped.append(Skipped(*label, f"{type(error).__name__}: {one_line(error)}."))
    return started, skipped
