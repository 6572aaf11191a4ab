"""Text in, vectors out: a tokenizer and a back end, joined in the way that suits the back end."""

from collections.abc import Callable
from functools import partial

from sba_infer.arrays import Floats
from sba_infer.backends import Backend
from sba_infer.backends.native import NativeBackend
from sba_infer.tokenizer import Tokenizer

# From checked texts to their vectors, and whether any text was cut.
Pipeline = Callable[[tuple[str, ...]], tuple[Floats, bool]]


def join(tokenizer: Tokenizer, backend: Backend, threads: int) -> Pipeline:
    if isinstance(backend, NativeBackend):
        # One call, so that the GIL changes hands once and the ids never become Python objects.
        return partial(backend.core.encode_texts, tokenizer.core, threads)
    gpu_batch: int = getattr(backend, "batch", 0)

    def run(texts: tuple[str, ...]) -> tuple[Floats, bool]:
        if gpu_batch and len(texts) > gpu_batch:
            from sba_infer.overlap import encode_overlapped  # its threads are slow to import

            tokenize = partial(tokenizer.ids, threads=threads)
            return encode_overlapped(texts, tokenize, backend, gpu_batch)
        ids, lengths, truncated = tokenizer.ids(texts, threads)
        return backend.encode(ids, lengths, False)[0], bool(truncated)

    return run
