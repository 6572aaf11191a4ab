"""What it means to run a job over blocks of rows, and the way to do it in this process."""

from collections.abc import Callable, Generator, Iterable
from typing import NamedTuple, Protocol

from sba_infer.jobs.shards import Block
from sba_infer.model import Model


class Chunk(NamedTuple):
    """A block's output, as it will be written."""

    rows: int
    data: bytes


Job = Callable[[Model, Block], bytes]  # it must pickle
Chunks = Generator[Chunk, None, None]


class Runner(Protocol):
    dimension: int

    def run(self, job: Job, blocks: Iterable[Block]) -> Chunks:
        """A chunk for each block, in order. Close the generator to stop early.

        It may redirect sys.stdout while it runs, so to print the chunks, take the stream first.
        """


class LocalRunner:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.dimension = model.dimension

    def run(self, job: Job, blocks: Iterable[Block]) -> Chunks:
        return (Chunk(len(block), job(self.model, block)) for block in blocks)
