"""Other models, from the Hugging Face Hub: a small transformer, and static word vectors."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from sba_bench.contenders import Contender, as_users_call
from sba_bench.peers import tuning
from sba_bench.timing import Batch
from sba_infer.arrays import Floats, Ints
from sba_infer.backends.onnx import cpu_session, import_onnxruntime
from sba_infer.errors import UnavailableError, one_line, require

MINILM, MODEL2VEC = "minilm", "model2vec"
MINILM_REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MINILM_GRAPHS = ("onnx/model_quantized.onnx", "onnx/model_int8.onnx", "onnx/model_uint8.onnx")
MINILM_TOKENS = 256  # where sentence-transformers cuts a text
MINILM_SIZES = (2, 4, 8, 16)
STATIC_REPOSITORY = "minishlab/potion-base-8M"
STATIC_FILES = ("config.json", "model.safetensors", "tokenizer.json")
STATIC_DIMENSION = 256


def download(repository: str, name: str) -> Path:
    hub = require("huggingface_hub", "peers")
    try:
        return Path(hub.hf_hub_download(repository, name))
    except Exception as error:  # its errors, and its HTTP client's, have no common base
        raise UnavailableError(
            f"{name} of {repository} cannot be downloaded: {one_line(error)}."
        ) from error


def minilm(threads: int, warm_up: list[Batch]) -> Iterator[Contender]:
    detail = f"{MINILM_REPOSITORY}, an English model, in onnxruntime"
    detail += f" {import_onnxruntime().__version__}"
    tokenizer = _minilm_tokenizer()

    def tokenize(texts: Batch) -> tuple[Ints, Ints]:
        rows = [encoding.ids for encoding in tokenizer.encode_batch_fast(texts)]
        ids = np.fromiter(chain.from_iterable(rows), np.int32)
        return ids, np.fromiter(map(len, rows), np.int32)

    forms = [
        tuning.Form(path.name, _mean_pooled(cpu_session(path.read_bytes(), threads)))
        for path in _minilm_graphs()
    ]
    encoder = tuning.tuned(forms, MINILM_SIZES, tokenize, warm_up, cold_texts=16)
    found = tuning.contender(MINILM, "int8", detail, tokenize, encoder)
    yield replace(found, tokenizer=None, encoder=None)  # it is too slow to time twice


def model2vec() -> Iterator[Contender]:
    library = require("model2vec", "peers")
    try:
        files = [download(STATIC_REPOSITORY, name) for name in STATIC_FILES]
        model = library.StaticModel.from_pretrained(files[0].parent)
        source, trained = STATIC_REPOSITORY, True
    except UnavailableError:
        tokenizer = _minilm_tokenizer()
        model = library.StaticModel(_minilm_table(tokenizer), tokenizer, normalize=True)
        source, trained = (
            (
                f"MiniLM's embedding table, since {STATIC_REPOSITORY} cannot be downloaded. "
                "That is right for speed and says nothing of quality"
            ),
            False,
        )
    yield Contender(
        MODEL2VEC,
        "fp32",
        f"model2vec {library.__version__}, English only, with {source}",
        whole=as_users_call(model.encode),
        tokenizer=None,
        encoder=None,
        count_tokens=lambda texts: sum(map(len, model.tokenize(texts))),
        footprint_job=None,
        trained=trained,
    )


def _minilm_tokenizer() -> Any:
    tokenizers = require("tokenizers", "peers")
    tokenizer = tokenizers.Tokenizer.from_file(str(download(MINILM_REPOSITORY, "tokenizer.json")))
    tokenizer.no_padding()  # the file pads every text to 128 tokens
    tokenizer.enable_truncation(MINILM_TOKENS)
    return tokenizer


def _minilm_graphs() -> list[Path]:
    """Those that are to be had. The first is the one that the model's users get by default."""
    paths = [download(MINILM_REPOSITORY, MINILM_GRAPHS[0])]
    for name in MINILM_GRAPHS[1:]:
        with suppress(UnavailableError):
            paths.append(download(MINILM_REPOSITORY, name))
    return paths


def _minilm_table(tokenizer: Any) -> Floats:
    """As wide as model2vec's own."""
    onnx = require("onnx", "train")
    graph = onnx.load_from_string(download(MINILM_REPOSITORY, MINILM_GRAPHS[0]).read_bytes()).graph
    table = next(t for t in graph.initializer if t.dims[:1] == [tokenizer.get_vocab_size()])
    vectors: Floats = onnx.numpy_helper.to_array(table)[:, :STATIC_DIMENSION].astype(np.float32)
    return vectors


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
