"""Files of word vectors as people keep them. Training from them is in train/test_starts.py."""

import gzip
import struct

import numpy as np
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model

from sba_infer.errors import InputError
from sba_train.initialization.word_vectors import read_vectors

VECTORS = {"the": [0.5, -1, 2], "我们": [0.25, 0, 3], "退款": [1, 1, 1]}
TEXT = "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in VECTORS.items())
BINARY = b"".join(f"{word} ".encode() + np.float32(row).tobytes() for word, row in VECTORS.items())


def read(path):
    return {word: row.tolist() for word, row in read_vectors(path, str.split).items()}


@pytest.mark.parametrize("header", ["", "3 3\n"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize(("space", "end"), [(" ", "\r"), ("\t", "\r\n"), ("  ", " \n\n")])
def test_text_is_read_however_it_was_saved(saved, header, encoding, space, end):
    content = (header + TEXT).replace(" ", space).replace("\n", end)
    assert read(saved(content.encode(encoding))) == VECTORS


@pytest.mark.parametrize("entry", ["new york", "\u3000", " ", "iphone 15"])
def test_an_entry_may_hold_white_space(saved, entry):
    assert read(saved(f"{TEXT}{entry} 7 7 7\n")) == VECTORS


def test_a_shortened_file_and_a_word_with_bad_bytes_are_pointed_out(saved, caplog):
    assert read(saved("2000000 3\n" + TEXT)) == VECTORS
    assert read(saved(b"4 3\n" + BINARY + b"\xe9\x80 " + bytes(12))) == VECTORS
    assert caplog.messages == [
        "data has 3 vectors, though its header says 2,000,000",
        "data: left out 1 word with bad bytes",
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT + "long 0.5 0.5 0.5 0.5\n", "line 4 is not a word and 3 numbers"),
        (TEXT + "1 2 3\n", "line 4 is not a word and 3 numbers"),
        ("3 30\n" + TEXT, "line 2 is not a word and 30 numbers"),
        (TEXT + "odd 1 nan 1e99\n", "vector 4 has a number that is huge or not finite"),
        (TEXT.replace(" ", ","), "does not start with a header, or with a word and its numbers"),
        (b"2 3\n" + BINARY, "more than its header's 2 vectors"),
        (b"3 2\n" + BINARY, "more than its header's 3 vectors|huge"),
        (b"3 0\n" + BINARY, "does not start with"),
        (b"PK\x03\x04", "Unpack"),
    ],
)
def test_a_file_that_does_not_add_up_is_refused(saved, content, message):
    with pytest.raises(InputError, match=message):
        read(saved(content))


def test_a_fasttext_model_is_checked_before_gensim_reads_it(saved, tmp_path):
    model = FastText([["cancel", "order"]] * 5, vector_size=4, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "model"))
    data = (tmp_path / "model").read_bytes()
    assert read(saved(gzip.compress(data)))["order"] == pytest.approx(model.wv["order"], abs=1e-6)
    many_buckets = data[:40] + struct.pack("<i", 2**31 - 1) + data[44:]
    for damaged in (data[:20], data[:95], data[:300], many_buckets):
        with pytest.raises(InputError, match="data is a damaged fastText model"):
            read(saved(damaged))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("char2vec.bin", {}),
        ("euclidean_vectors.bin", {"binary": True}),
        ("lee_fasttext.vec", {}),
        ("test_glove.txt", {"no_header": True}),
    ],
)
def test_public_files_give_gensims_vectors(public_data, name, options):
    path = public_data / "vectors" / name
    expected = KeyedVectors.load_word2vec_format(str(path), **options)
    found = read_vectors(path, lambda entry: [entry])
    assert [word for word in found if word] == [word for word in expected.index_to_key if word]
    assert all(np.array_equal(row, expected[word]) for word, row in found.items() if word)
