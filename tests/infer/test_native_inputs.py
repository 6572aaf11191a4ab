"""Bundles whose hashes are right and whose contents are wrong, and texts that are not Unicode."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save

import sba_infer
from sba_infer import SbaError, _native, storage
from sba_infer import bundle as files
from sba_infer.backends import PRECISIONS
from tests import made_up

TEXTS = [made_up.ALPHABET * 2, made_up.ALPHABET[:6] * 9, "Can’t e\u0323\u0301 ℡ 각 🦜", ""]


def replace(bundle, name, data):
    """Writes the file, and its true size and hash."""
    (bundle / name).write_bytes(data)
    config = json.loads((bundle / files.CONFIG).read_bytes())
    config["files"][name] = {"bytes": len(data), "sha256": storage.file_hash(bundle / name)}
    (bundle / files.CONFIG).write_bytes(storage.with_checksum(config))


def setting(place, value):
    def change(table):
        table.reshape(-1)[place] = value
        return table

    return change


@pytest.mark.parametrize(
    ("name", "table", "change"),
    [
        (files.WEIGHTS, "embedding", lambda table: table[:-1]),
        (files.WEIGHTS, "embedding", lambda table: table.astype(np.float64)),
        (files.WEIGHTS, "lstm.recurrent", lambda table: table[:1]),
        (files.WEIGHTS, "lstm.input", lambda table: table.reshape(2, table.shape[2], -1)),
        (files.WEIGHTS, "dense.bias", lambda table: table[:0]),
        (files.WEIGHTS, "attention.weight", None),
        (files.WEIGHTS, "lstm.bias", setting(0, np.nan)),
        (files.NORMALIZATION, "ranges", lambda table: table[:-1]),
        (files.NORMALIZATION, "ranges", setting(-3, 0x110000)),
        (files.NORMALIZATION, "ranges", setting(1, 5)),
        (files.NORMALIZATION, "folds", setting(0, -1)),
        (files.NORMALIZATION, "folds", setting(-1, 1 << 30)),
        (files.NORMALIZATION, "folds", lambda table: table[-1:]),  # one character becomes all
        (files.NORMALIZATION, "folded", setting(0, 0x110000)),
        (files.NORMALIZATION, "compositions", setting(2, -1)),
        (files.SEGMENTER, "alphabet", setting(0, 65535)),
        (files.SEGMENTER, "chars", lambda table: table[:-1]),
        (files.SEGMENTER, "edges", lambda table: table[:-1]),
        (files.SEGMENTER, "pairs.narrow", lambda table: table[:-1]),
        (files.SEGMENTER, "word_pairs.slots", setting(0, 0xFFFFFF)),
        (files.SEGMENTER, "words.slots", lambda table: table[:64]),
        (files.SEGMENTER, "dictionary.slots", setting(-1, 1)),  # a probe would run off the end
        (files.SEGMENTER, "dictionary.size", None),
    ],
)
def test_a_wrong_table_is_refused_on_loading(own_bundle, name, table, change):
    tables = load_file(own_bundle / name)
    original = tables.pop(table)
    replace(own_bundle, name, save(tables | ({table: change(original.copy())} if change else {})))
    with pytest.raises(SbaError, match=r"model\.sba\S* is damaged"):
        sba_infer.load(own_bundle)


@pytest.mark.parametrize(
    "change",
    [
        {"tokens": []},
        {"stop_words": [1]},
        {"user_words": None},
        {"buckets": 0},
        {"buckets": 1021.0},
        {"max_tokens": 0},
        {"max_tokens": 2**64 - 1},
        {"rules": 4},
        {"colour": "red"},
    ],
)
def test_a_wrong_vocabulary_is_refused_by_name(own_bundle, change):
    stored = json.loads((own_bundle / files.VOCABULARY).read_bytes())
    replace(own_bundle, files.VOCABULARY, json.dumps(stored | change).encode())
    with pytest.raises(SbaError, match=r"vocabulary\.json is damaged"):
        sba_infer.load(own_bundle)


@pytest.mark.parametrize(
    "entry",
    [
        {"shape": [-1]},
        {"shape": [5]},
        {"shape": ["a", 10**12]},
        {"shape": [1], "data_offsets": [-4, 0]},
        {"shape": [1], "data_offsets": [1, 5]},
        {"shape": [5], "data_offsets": [0, 20]},
        {"dtype": "F33"},
    ],
)
def test_a_tensor_outside_its_place_is_refused_by_name(own_bundle, entry):
    header = json.dumps({"folded": {"dtype": "I32", "shape": [4], "data_offsets": [0, 16]} | entry})
    data = (256).to_bytes(8, "little") + header.encode().ljust(256) + bytes(16)
    replace(own_bundle, files.NORMALIZATION, data)
    with pytest.raises(SbaError, match=r"normalization\.safetensors is damaged: its header"):
        sba_infer.load(own_bundle)


def test_any_values_in_the_segmenters_tables_give_words_or_a_refusal(bundle):
    source = files.Bundle(bundle)
    tables = source.tensors(files.SEGMENTER)
    no_words = _native.UserDictionary(_native.Normalizer(source.tensors(files.NORMALIZATION)), ())
    opened = []

    @settings(max_examples=150)
    @given(st.sampled_from(sorted(tables)), st.integers(0, 2**32), st.sampled_from([1, 9, 999]))
    def cut(name, seed, changes):
        rng, table = np.random.default_rng(seed), tables[name].copy()
        if (raw := table.reshape(-1).view(np.uint8)).size:
            raw[rng.integers(raw.size, size=changes)] = rng.integers(256, size=changes)
        try:
            segmenter = _native.Segmenter(tables | {name: table})
        except ValueError:
            return
        opened.append(name)
        for text in TEXTS:
            assert "".join(segmenter.cut(text, no_words)) == text.replace(" ", "")

    cut()
    assert len(set(opened)) > len(tables) / 2


@pytest.mark.parametrize("classes", [(), "abc"])
@pytest.mark.parametrize("precision", PRECISIONS["native"])
@pytest.mark.parametrize("instruction_set", _native.instruction_sets())
def test_odd_sizes_and_wild_weights_on_threads_harm_no_other_text(
    instruction_set, precision, classes
):
    sizes = {"embedding": 5, "hidden": 17, "attention": 3, "dimension": 3}
    weights = made_up.weights(**sizes, classifier=bool(classes), tokens=34)
    weights["embedding"][[1, 2, 30, 31]] = np.float32([[np.nan], [3e38], [np.inf], [-3e38]])
    encoder = _native.Encoder(weights, instruction_set, precision, 9000)  # holds only some ids
    rng = np.random.default_rng(0)
    texts = [rng.integers(3, 30, size, np.int32) for size in (*rng.integers(9, size=40), 500)]
    alone = [encoder.encode(ids, np.int32([len(ids)]), 1, False)[0] for ids in texts]
    for count in range(len(texts) + 1):
        batch = [np.int32([0, 1, 2, 30, 31, 33]), *texts[:count]]
        lengths = np.int32([len(ids) for ids in batch])
        vectors, _ = encoder.encode(np.concatenate(batch), lengths, 1 + count % 3, True)
        assert vectors[1:].tobytes() == b"".join(each.tobytes() for each in alone[:count])


@pytest.mark.parametrize("value", [0x110000, 0x7FFFFFFF, 0xFFFFFFFF])
def test_a_value_beyond_unicode_is_read_as_a_replacement_character(model, value):
    (text,) = np.array([ord("退"), 0x1F99C, value], np.uint32).view("U3").tolist()
    tokenizer = model.pipeline.tokenizer
    assert tokenizer.tokens(text) == tokenizer.tokens("退🦜\ufffd")
    assert model.encode(text).tobytes() == model.encode("退🦜\ufffd").tobytes()
    assert "".join(model.segmenter.cut(text)) == "退🦜\ufffd"
