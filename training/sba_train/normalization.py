"""The tables of native/text/normalizer.cpp, and the kinds of character that they tell apart."""

import functools
import re

from sba_infer.arrays import Tensors
from sba_infer.bundle import BASE, NORMALIZATION, READY_MADE, Bundle

SPACE, HAN, LETTER, DIGIT, SIGN = range(5)

_CHINESE = re.compile("[\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]")


@functools.cache
def normalization_tables() -> Tensors:
    """Returns the ready-made model's tables, which hold Unicode 14 and OpenCC's simplification.

    Every new model takes them, so its tokens do not depend on the Python that trained it.
    """
    return Bundle(READY_MADE / BASE).tensors(NORMALIZATION)


def has_chinese(text: str) -> bool:
    return _CHINESE.search(text) is not None
