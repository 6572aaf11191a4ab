"""What a user might choose in our place: other runtimes, other models and other segmenters."""

import logging
import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from sba_bench.speed import stock, tuning
from sba_bench.speed.contenders import MINILM, NATIVE, Contender, Starters, Tokens, as_users_call
from sba_bench.speed.runtimes import Runtimes
from sba_bench.texts import Batch
from sba_bench.timing import Stage
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.bundle import Bundle
from sba_infer.errors import UnavailableError, one_line, require
from sba_train.normalization import has_chinese

SEGMENTER = "segmenter"  # in place of a precision
MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MINILM_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model_int8.onnx", "onnx/model_uint8.onnx")
MINILM_TOKENS = 256  # where sentence-transformers cuts a text
MINILM_SIZES = (2, 4, 8, 16)
STATIC_FILES = ("config.json", "model.safetensors", "tokenizer.json")


def peer_starters(
    bundle: Bundle, threads: int, warm_up: list[Batch], stack: ExitStack, static: str
) -> Starters:
    """The peers keep to `threads` until `stack` closes."""
    limits = {"RAYON_NUM_THREADS": str(threads), "TOKENIZERS_PARALLELISM": str(threads > 1).lower()}
    stack.enter_context(patch.dict(os.environ, limits))
    with suppress(UnavailableError):
        torch = require("torch", "train")
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
    runtimes = Runtimes(bundle, threads, warm_up)
    return {
        ("pytorch", "fp32"): runtimes.pytorch,
        **{("onnxruntime", p): partial(runtimes.onnxruntime, p) for p in ("fp32", "int8")},
        ("openvino", "fp32"): runtimes.openvino,
        (MINILM, "int8"): partial(minilm, threads, warm_up),
        ("model2vec", "fp32"): partial(model2vec, static),
        # Ours is last, so that the others have pushed its rows for these texts out of the caches.
        **{
            (name, SEGMENTER): partial(segmenter, name, bundle, warm_up)
            for name in ("pkuseg", "jieba", "rjieba", NATIVE)
        },
    }


def segmenter(name: str, bundle: Bundle, warm_up: list[Batch]) -> Iterator[Contender]:
    """It cuts one text a call, on one thread, as its users do."""
    if not (ours := bundle.tokenizer().segmenter):
        raise UnavailableError("The model has no segmenter.")
    if not any(has_chinese(text) for batch in warm_up for text in batch):
        raise UnavailableError("The texts have no Chinese.")
    cut: Callable[[str], list[str]]
    if name == NATIVE:
        cut, detail = ours.cut, "pkuseg's model in our decoder"
    elif name == "pkuseg":
        cut = stock.stock_pkuseg(stock.pkuseg_model(bundle), bundle.vocabulary().user_words)
        detail = f"spacy-pkuseg {version('spacy-pkuseg')}"
    else:
        cut = _jieba() if name == "jieba" else require(name, "peers").cut
        detail = f"{name} {version(name)}, its own dictionary"
    yield Contender(name, SEGMENTER, detail, Stage(lambda texts: deque(map(cut, texts), 0)))


def _jieba() -> Any:
    library = require("jieba", "peers")
    library.setLogLevel(logging.WARNING)
    jieba = library.Tokenizer()
    with tempfile.TemporaryDirectory() as jieba.tmp_dir:  # else it unmarshals a file of /tmp
        jieba.initialize()
    return jieba.lcut


def download(repository: str, name: str) -> Path:
    hub = require("huggingface_hub", "peers")
    try:
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # its errors, and its HTTP client's, have no common base
        raise UnavailableError(
            f"{name} of {repository} cannot be downloaded: {one_line(error)}."
        ) from error


def minilm(threads: int, warm_up: list[Batch]) -> Iterator[Contender]:
    """Its users get the first graph by default. The others are tried if they can be had."""
    runtime, tokenizer = f"onnxruntime {import_onnxruntime().__version__}", _minilm_tokenizer()
    paths = [download(MINILM_REPOSITORY, MINILM_GRAPHS[0])]
    for name in MINILM_GRAPHS[1:]:
        with suppress(UnavailableError):
            paths.append(download(MINILM_REPOSITORY, name))

    def tokenize(texts: Batch) -> Tokens:
        return tuning.flattened([encoding.ids for encoding in tokenizer.encode_batch_fast(texts)])

    forms = {path.name: _mean_pooled(cpu_session(path.read_bytes(), threads)) for path in paths}
    best = tuning.tuned(forms, MINILM_SIZES, tokenize, warm_up, cold_texts=16)
    detail = f"{MINILM_REPOSITORY}, an English model, in {runtime}"
    # It is too slow to time twice.
    yield replace(best.contender(MINILM, "int8", detail, tokenize), encoder=None)


def model2vec(source: str) -> Iterator[Contender]:
    """`source` is a folder, or a name on the Hub."""
    library = require("model2vec", "peers")
    if not (folder := Path(source)).is_dir():
        folder, *_ = {download(source, name).parent for name in STATIC_FILES}
    model = library.StaticModel.from_pretrained(folder)
    yield Contender(
        "model2vec",
        "fp32",
        f"model2vec {library.__version__}, with {source}",
        as_users_call(model.encode),
        lambda texts: tuning.flattened(model.tokenize(texts)),
    )


def _minilm_tokenizer() -> Any:
    tokenizers = require("tokenizers", "peers")
    tokenizer = tokenizers.Tokenizer.from_file(str(download(MINILM_REPOSITORY, "tokenizer.json")))
    tokenizer.no_padding()  # the file pads every text to 128 tokens
    tokenizer.enable_truncation(MINILM_TOKENS)
    return tokenizer


def _mean_pooled(session: Any) -> tuning.Network:
    def network(ids: Ints, lengths: Ints) -> Floats:
        real = np.arange(ids.shape[1]) < lengths[:, None]
        feed = {
            "input_ids": ids.astype(np.int64),
            "attention_mask": real.astype(np.int64),
            "token_type_ids": np.zeros(ids.shape, np.int64),
        }
        states = session.run(["last_hidden_state"], feed)[0]
        sums: Floats = np.einsum("btd,bt->bd", states, real.astype(np.float32))
        sums /= np.maximum(np.linalg.norm(sums, axis=1, keepdims=True), 1e-12)
        return sums

    return network
