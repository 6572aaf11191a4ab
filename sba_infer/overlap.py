"""Tokenizing the next batch on the CPU while a GPU runs this one."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from sba_infer.arrays import Floats
from sba_infer.backends import Backend
from sba_infer.tokenizer import TokenIds


def encode_overlapped(
    texts: tuple[str, ...],
    tokenize: Callable[[tuple[str, ...]], TokenIds],
    backend: Backend,
    batch: int,
) -> tuple[Floats, bool]:
    """The vectors, and whether any text was cut.

    One more thread is enough, since both the tokenizer and a wait for the GPU release the GIL.
    """
    # Batches are chosen before their tokens are known. Bytes stand in for them: a token takes
    # about four in Chinese and in English alike.
    order = np.argsort([len(text.encode(errors="replace")) for text in texts], kind="stable")
    ordered = tuple(texts[row] for row in order.tolist())
    parts, cut = [], False
    with ThreadPoolExecutor(1, "sba-tokenizer") as pool:
        ahead = pool.submit(tokenize, ordered[:batch])
        for following in range(batch, len(texts) + batch, batch):
            ids, lengths, truncated = ahead.result()
            if following < len(texts):
                ahead = pool.submit(tokenize, ordered[following : following + batch])
            parts.append(backend.encode(ids, lengths, False)[0])
            cut = cut or bool(truncated)
    return np.concatenate(parts)[np.argsort(order)], cut
