"""Texts and damaged tables, as a fuzzer's bytes choose them."""

import os
from pathlib import Path

import numpy as np
from atheris import FuzzedDataProvider

from sba_infer.arrays import Tensors
from sba_infer.bundle import Bundle

SEED = Bundle(Path(os.environ["SBA_SANITIZED_CORE"]) / "model.sba")

_KNOWN = (
    "电动车在线上" * 4
    + "海退款订单取消我的一二１2Ａａｊ-.&，ant's#  \0’é\u0301\u0323\u200b각ᄀ\u1161ﷺ\ud800"
)


def text(choices: FuzzedDataProvider, longest: int = 40) -> str:
    """Mostly of characters that the seed knows, and now and then of any 32-bit values."""
    codes = [
        ord(_KNOWN[byte % len(_KNOWN)]) if byte < 248 else choices.ConsumeUInt(1 + byte % 4)
        for byte in choices.ConsumeBytes(choices.ConsumeIntInRange(0, longest))
    ]
    if longest > 9 and choices.ConsumeUInt(1) == 77:
        codes *= 120  # past the longest chunk, and the lattice that a thread keeps
    if max(codes, default=0) <= 0x10FFFF:
        return "".join(map(chr, codes))
    return str(np.array([0x10000, *codes], np.uint32).view(f"U{len(codes) + 1}").item())


def damaged(choices: FuzzedDataProvider, tables: Tensors) -> Tensors:
    tables = dict(tables)
    for _ in range(choices.ConsumeIntInRange(0, 4)):
        name = choices.PickValueInList(sorted(tables))
        values = tables[name].flatten()
        place = choices.ConsumeIntInRange(0, values.size)
        how = choices.ConsumeIntInRange(0, 3)
        if how == 0:
            tables[name] = values[:place].copy()
            continue
        raw = values.view(np.uint8).reshape(-1, values.itemsize)
        # A whole column is changed as often as one value, since a text meets few of the values.
        rows = slice(place, None if how == 1 else place + 1)
        raw[rows, choices.ConsumeIntInRange(0, values.itemsize - 1)] = choices.ConsumeUInt(1)
        tables[name] = values.reshape(tables[name].shape)
    return tables
