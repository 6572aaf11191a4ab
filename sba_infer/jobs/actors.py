"""Running a job on Ray Data, with one model for each actor.

This process reads the files and writes the output, as it does without Ray. It keeps each block
until its answer is back, which bounds memory everywhere and lets it send lost blocks again.
"""

import logging
import pickle
import warnings
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from sba_infer import backends
from sba_infer.bundle import Bundle
from sba_infer.errors import (
    InputError,
    SbaError,
    TruncationWarning,
    UnavailableError,
    one_line,
    require,
)
from sba_infer.jobs import cluster
from sba_infer.jobs.runners import Chunk, Chunks, Job
from sba_infer.jobs.shards import Block
from sba_infer.jobs.worker import Answer, Parcel, Worker, pack, unpack

log = logging.getLogger(__name__)

_MAX_ACTORS = 32  # one reader cannot feed more, and a shared cluster has other uses
_BLOCKS_PER_ACTOR = 4
_ATTEMPTS = 3  # in a row, with no block finished


class _Sent(NamedTuple):
    number: int
    rows: int
    pickled: bytes


class _Window:
    """The blocks that have been read and not yet answered, oldest first."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        self.held: deque[_Sent] = deque()
        self.ended = False
        self.error: Exception | None = None
        self._blocks = enumerate(blocks)

    def fill(self, size: int) -> Iterator[_Sent]:
        while len(self.held) < size and not self.ended:
            try:
                number, block = next(self._blocks)
            except StopIteration:
                self.ended = True
            except Exception as error:
                # Raised after the rows before it have come out, as it is without Ray.
                self.ended, self.error = True, error
            else:
                self.held.append(_Sent(number, len(block), pickle.dumps((number, block))))
                yield self.held[-1]


class RayRunner:
    def __init__(
        self,
        address: str,
        bundle: Path,
        backend: str,
        precision: str,
        threads: int | None,
        device: int,
        engine_dir: Path | None,
    ) -> None:
        if device:
            raise InputError("Ray chooses each worker's GPU. Leave out --device.")
        if find_spec("ray") is None:
            require("ray", "ray")  # importing it must wait for the cluster's settings
        self._address = cluster.checked_address(address)
        # The model is not loaded here: this machine may lack the GPU that the workers have.
        opened = Bundle(bundle)
        backend, precision = backends.choose(opened, backend, precision)
        self.dimension = opened.dimension
        self._parcel = Parcel.of(opened, backend, precision, threads or 1, engine_dir)
        self._needs = {"CPU": threads or 1, "GPU": int(backend in backends.ON_GPU)}

    def run(self, job: Job, blocks: Iterable[Block]) -> Chunks:
        window = _Window(blocks)
        if list(window.fill(1)):  # a file that cannot be read fails before Ray starts
            with cluster.connected(self._address):
                yield from self._until_done(job, window)
        if window.error:
            raise window.error

    def _until_done(self, job: Job, window: _Window) -> Chunks:
        ray = require("ray", "ray")
        parcel = ray.put(self._parcel)
        failures = 0
        while window.held or not window.ended:
            try:
                with closing(self._attempt(parcel, job, window)) as answers:
                    for rows, answer in answers:
                        failures = 0
                        for message in answer.warnings:
                            warnings.warn(message, TruncationWarning, stacklevel=1)
                        if answer.error:
                            raise SbaError(answer.error)
                        yield Chunk(rows, answer.data)
            except ray.exceptions.RayError as error:
                failures += 1
                if failures == _ATTEMPTS:
                    raise UnavailableError(
                        f"Ray's workers failed {_ATTEMPTS} times in a row: {_cause(error)}."
                    ) from error
                if failures == 1:
                    log.warning("A Ray worker was lost. Its rows are being sent again.")

    def _attempt(
        self, parcel: Any, job: Job, window: _Window
    ) -> Generator[tuple[int, Answer], None, None]:
        ray = require("ray", "ray")
        actors = self._room(ray.nodes())
        here = {"ray.io/node-id": ray.get_runtime_context().get_node_id()}
        options = {"num_cpus": 0, "label_selector": here}
        queue = require("ray.util.queue", "ray").Queue(actor_options=options)
        batches = None
        try:
            # Ray's own retries are off. They would wait for ever for a lost node's CPUs to come
            # back, and a source that is run again cannot take its blocks from the queue again.
            dataset = _stream(queue, here).map_batches(
                Worker,
                fn_constructor_args=([parcel], job),
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(size=actors),
                num_cpus=self._needs["CPU"],
                num_gpus=self._needs["GPU"],
                max_restarts=0,
            )
            batches = iter(
                dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0)
            )
            queue.put_nowait_batch([sent.pickled for sent in window.held])
            while True:
                for sent in window.fill(_BLOCKS_PER_ACTOR * (actors + 1)):
                    queue.put_nowait(sent.pickled)
                if not window.held:
                    break
                answer: Answer = unpack(next(batches))
                sent = window.held.popleft()
                if answer.number != sent.number:
                    raise SbaError(f"Ray gave block {answer.number} in place of {sent.number}.")
                yield sent.rows, answer
            queue.put_nowait(None)
            deque(batches, maxlen=0)
        finally:
            if batches is not None:
                # Left to the collector, it would be closed after Ray, with a traceback.
                with suppress(ray.exceptions.RayError):
                    batches.close()
            queue.shutdown(force=True)

    def _room(self, nodes: list[dict[str, Any]]) -> int:
        """How many actors the living nodes can hold."""
        needs = {name: amount for name, amount in self._needs.items() if amount}
        room = sum(
            min(int(node["Resources"].get(name, 0) // amount) for name, amount in needs.items())
            for node in nodes
            if node["Alive"]
        )
        wanted = " and ".join(f"{n} {name}{'s' * (n > 1)}" for name, n in needs.items())
        if not room:
            raise UnavailableError(
                f"No Ray node has the {wanted} that a worker needs. See --threads and --backend."
            )
        return min(room, _MAX_ACTORS)


def _stream(queue: Any, node: dict[str, str]) -> Any:
    """A dataset of the blocks that are put in the queue, up to a None."""
    data = require("ray.data", "ray")
    context = data.DataContext.get_current()
    context.enable_progress_bars = False
    context.execution_options.preserve_order = True
    context.target_max_block_size = 1  # bytes: pass each block on at once, and never join two

    def source(_: Any) -> Iterator[Any]:
        yield from map(pack, iter(queue.get, None))

    return data.from_arrow(pack(b"")).map_batches(
        source,
        batch_size=None,
        batch_format="pyarrow",
        num_cpus=0,
        label_selector=node,
        max_retries=0,
    )


def _cause(error: Exception) -> str:
    """The start of the last line of Ray's report, which is where it names the error."""
    lines = str(error).strip().splitlines() or [type(error).__name__]
    return one_line(lines[-1].split(". ")[0])
