"""Tokenizing rules 3 as a tokenizer.json, the file that Hugging Face's `tokenizers` reads.

Every class of characters is spelled out from the model's own tables, so the ids do not depend on
the reader's version of Unicode.
"""

import base64
import json
from itertools import groupby, pairwise
from typing import Any

import numpy as np

from sba_infer.arrays import Tensors
from sba_infer.errors import SbaError, require
from sba_infer.tokenizer import CONTINUES, Tokenizer, Vocabulary
from sba_train.normalization import DIGIT, HAN, LETTER, SPACE

LONGEST_RUN = 64  # of letters, digits or Chinese, as in native/text/tokenizer.cpp
_GAP, _END = "\x01", "\x02"  # no text has a control character once its spaces are normalised
# The ByteLevel normalizer shows these bytes as the characters from U+0100 on.
_UNPRINTABLE = {byte: 256 + i for i, byte in enumerate((*range(33), *range(127, 161), 173))}


def obstacle(vocabulary: Vocabulary, has_segmenter: bool) -> str:
    """Says why a tokenizer.json cannot give this model's ids, or nothing if it can."""
    causes = {
        "cuts Chinese with pkuseg": has_segmenter,
        "has a user dictionary": vocabulary.user_words,
        "removes stop words": vocabulary.stop_words,
        "removes unknown words": vocabulary.drop_unknown,
        f"has tokenizing rules {vocabulary.rules}": vocabulary.rules < 3,
    }
    return " and ".join(cause for cause, holds in causes.items() if holds)


def contents(vocabulary: Vocabulary, tables: Tensors) -> bytes:
    """Returns the file, for a model that has no `obstacle`."""
    space, han, letter, digit = (_class(tables, kind) for kind in (SPACE, HAN, LETTER, DIGIT))
    # These patterns read a text that has a gap after each character.
    endings = "|".join(map(_GAP.join, ("n't", "'s", "'re", "'ve", "'ll", "'d", "'m")))
    clitic, more = f"(?:{endings})(?!{_GAP}{letter})", f"{{0,{LONGEST_RUN - 1}}}"
    word = f"{letter}(?:{_GAP}(?!{clitic})(?:{letter}|'(?={_GAP}{letter}))){more}"
    run = f"{clitic}|{word}|{digit}(?:{_GAP}{digit}){more}|{han}(?:{_GAP}{han}){more}|[^{_GAP}]"
    # Words are cut by normalizers, since ByteLevel may not follow a pre-tokenizer in version 1.
    normalizers = [
        _replace(f"{space}+", " "),
        # Precompiled would drop the rest of a grapheme whose first character it replaces.
        _replace("(?<=.)(?=[^ -~一-鿿])|(?<=[^ -~一-鿿])", _GAP),
        {"type": "Precompiled", "precompiled_charsmap": _charsmap(tables)},
        _replace(_GAP, ""),
        _replace(f"(?<={han}) +(?={han})", ""),
        _replace("(?<=.)", _GAP),
        _replace(f"(?:{run})\\K{_GAP}", _END),
        _replace(f"{_GAP}| {_END}", ""),
        # A space marks the start of each word but a Chinese one, whose token is the same anywhere.
        {"type": "Prepend", "prepend": _END},
        _replace(f"(?<={_END})(?!{han})(?=.)", " "),
        {"type": "ByteLevel"},
    ]
    truncation = {"max_length": vocabulary.max_tokens, "strategy": "LongestFirst", "stride": 0}
    content = {
        "version": "1.0",
        "truncation": truncation,
        "added_tokens": [],
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "CharDelimiterSplit", "delimiter": _END.translate(_UNPRINTABLE)},
        "model": {
            "type": "WordPiece",
            "unk_token": "[PAD]",  # never given, since every byte is a token
            "continuing_subword_prefix": "",
            "max_input_chars_per_word": 4 * LONGEST_RUN + 1,
            "vocab": _ids(vocabulary, tables),
        },
    }
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode()


def check(stated: bytes, ours: Tokenizer, vocabulary: Vocabulary, texts: list[str]) -> None:
    """Compares the library's ids with ours, on some of the texts, of the tokens and of Unicode."""
    theirs = opened(stated)
    words = [*vocabulary.tokens[::8], *map(chr, range(0, 0xD800, 16))]
    for text in (*texts[::8], *(" ".join(words[i : i + 16]) for i in range(0, len(words), 16))):
        if theirs.encode(text).ids != ours.ids((text,)).ids.tolist():
            raise SbaError(f"Nothing was exported: tokenizer.json gives other ids for {text!r}.")


def opened(stated: bytes) -> Any:
    """Returns the library's tokenizer, which from its version 1 on must be compiled."""
    found = require("tokenizers", "train").Tokenizer.from_str(stated.decode())
    return found.compile() if hasattr(found, "compile") else found


def _replace(pattern: str, content: str) -> dict[str, object]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


def _class(tables: Tensors, kind: int) -> str:
    """Returns a regular expression for one character of a kind."""
    spans, first = [], 0
    for found, rows in groupby(tables["ranges"].tolist(), lambda row: row[1]):
        last = [*rows][-1][0]
        if found == kind:
            spans.append(f"{chr(first)}-{chr(last)}" if first else f"\\x00-{chr(last)}")
        first = last + 1
    return f"[{''.join(spans)}]"


def _ids(vocabulary: Vocabulary, tables: Tensors) -> dict[str, int]:
    """Names each id in ByteLevel's alphabet or, if no text can get it, in brackets."""
    kinds = np.repeat(tables["ranges"][:, 1], np.diff(tables["ranges"][:, 0], prepend=-1)).tolist()
    ids = {b" " * (i // 256) + bytes([i % 256]): 1 + i for i in range(512)}
    for i, token in enumerate(vocabulary.tokens, vocabulary.first_id):
        piece = token.removeprefix(CONTINUES) or token
        chinese = kinds[ord(piece[0])] == HAN
        if piece == token or not chinese:
            ids[b" " * (piece == token and not chinese) + piece.encode()] = i
    names = {i: key.decode("latin-1").translate(_UNPRINTABLE) for key, i in ids.items()}
    return {names.get(i, f"[UNUSED{i}]" if i else "[PAD]"): i for i in range(vocabulary.size)}


def _charsmap(tables: Tensors) -> str:
    """Returns the folds in SentencePiece's form: a double-array trie of UTF-8 keys, and values.

    A unit holds its byte, in bit 8 whether a key ends there, and from bit 10 its place XOR its
    node's base. A node's child for a byte is at its base XOR that byte, and a key's value is at
    the base itself. Later bytes of a character have 64 values, so their nodes take 64 units.
    """
    folded = "".join(map(chr, tables["folded"]))
    spans = pairwise([0, *tables["folds"][:, 1]])
    units, values, bases = [256 << 10] + [0] * 511, bytearray(), {b"": 256}
    ends: list[tuple[int, int]] = []
    for code, (begin, end) in zip(tables["folds"][:, 0].tolist(), spans, strict=True):
        if 0xD800 <= code < 0xE000:  # half a character, which UTF-8 cannot hold
            continue
        key = chr(code).encode()
        for size in range(1, len(key)):
            if key[:size] not in bases:
                place, bases[key[:size]] = bases[key[: size - 1]] ^ key[size - 1], len(units) ^ 0x80
                units[place] = key[size - 1] | (place ^ bases[key[:size]]) << 10
                units += [0] * 64
        ends.append((bases[key[:-1]] ^ key[-1], len(values)))
        units[ends[-1][0]] = key[-1] | 1 << 8
        values += (folded[begin:end] or _GAP).encode() + b"\0"
    for place, value in ends:
        units[place] |= (place ^ len(units)) << 10
        units.append(value | 1 << 31)
    return base64.b64encode(np.array([4 * len(units), *units], "<u4").tobytes() + values).decode()
