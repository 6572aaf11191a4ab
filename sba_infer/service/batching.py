"""One queue for all requests. Whatever is waiting when the model is free is the next batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from sba_infer.service import ServiceOptions
from sba_infer.service.metrics import Metrics
from sba_infer.service.responses import overloaded

# Costs are in bytes of request, each about a quarter of a microsecond of the model's time.
INLINE_COST = 8_000  # up to here, a hop to the thread and back would be a real share of the work
BATCH_COST = 64_000  # larger batches are no faster, and their first requests wait for their last

Columns = Sequence[Any]  # Each has an item for each text. The last says which were truncated.


class Plan(NamedTuple):
    """How a request is answered. Requests with the same work and options share one call of it."""

    texts: list[str]
    work: Callable[..., Columns]  # It takes the texts, then the options.
    answer: Callable[..., Any]  # It takes the request's share of each column.
    cost: int
    options: tuple[Any, ...] = ()
    slow: bool = False  # Even one text may take long, so it never runs on the event loop.


class _Job(NamedTuple):
    plan: Plan
    size: int
    done: asyncio.Future[Any]


class Batcher:
    """A worker's queue. No timer holds a request back: it waits only for the batches ahead."""

    def __init__(self, options: ServiceOptions, metrics: Metrics) -> None:
        self._max_texts, self._max_bytes = options.max_queue, options.held_bytes
        self._metrics = metrics
        self._waiting: deque[_Job] = deque()
        self._texts = self._bytes = 0  # waiting, or in the running batch
        self._busy = False  # whether a batch is running or about to start
        self._thread = ThreadPoolExecutor(1, "sba-batches")
        # This holds from a refusal until the next batch ends, so that no more bodies are parsed.
        self.full = False

    def submit(self, plan: Plan, size: int) -> asyncio.Future[Any]:
        """Queues a request of `size` bytes, and gives its answer. An empty queue takes any."""
        count, held = self._texts + len(plan.texts), self._bytes + size
        if self._bytes and (count > self._max_texts or held > self._max_bytes):
            self.full = True
            raise overloaded()
        self._texts, self._bytes = count, held
        loop = asyncio.get_running_loop()
        self._waiting.append(job := _Job(plan, size, loop.create_future()))
        if not self._busy:  # the batch starts after the other requests that the loop has read
            self._busy = True
            loop.call_soon(self._start, loop)
        return job.done

    def _start(self, loop: asyncio.AbstractEventLoop) -> None:
        batch, cost = self._take()
        if cost <= INLINE_COST and not batch[0].plan.slow:
            self._finish(loop, batch, self._run(batch))
        else:
            self._metrics.queue.set(self._texts)
            running = loop.run_in_executor(self._thread, self._run, batch)
            running.add_done_callback(lambda _: self._metrics.queue.set(0))
            running.add_done_callback(lambda _: self._finish(loop, batch, running.result()))

    def _finish(self, loop: asyncio.AbstractEventLoop, batch: list[_Job], outcomes: Any) -> None:
        for (plan, size, done), outcome in zip(batch, outcomes, strict=True):
            self._texts -= len(plan.texts)
            self._bytes -= size
            if not done.cancelled():
                (done.set_exception if isinstance(outcome, Exception) else done.set_result)(outcome)
        self.full, self._busy = False, bool(self._waiting)
        if self._busy:
            loop.call_soon(self._start, loop)

    def _take(self) -> tuple[list[_Job], int]:
        """The oldest request and those soon after it that need the same work, and their cost."""
        batch, others = [self._waiting.popleft()], []
        _, work, _, cost, options, _ = batch[0].plan
        passed = cost
        while self._waiting and (passed := passed + self._waiting[0].plan.cost) <= BATCH_COST:
            job = self._waiting.popleft()
            if job.plan.work == work and job.plan.options == options:
                batch.append(job)
                cost += job.plan.cost
            else:
                others.append(job)
        self._waiting.extendleft(reversed(others))
        return batch, cost

    def _run(self, batch: list[_Job]) -> list[Any]:
        """Each request's answer, or its exception."""
        texts = tuple([text for job in batch for text in job.plan.texts])
        answers, end = [], 0
        try:
            columns = batch[0].plan.work(texts, *batch[0].plan.options)
            for job in batch:
                rows = slice(end, end := end + len(job.plan.texts))
                answers.append(job.plan.answer(*[column[rows] for column in columns]))
        except Exception as error:
            # Each runs again alone, so that only the culprit fails.
            return [self._run([job])[0] for job in batch] if len(batch) > 1 else [error]
        self._metrics.batches.observe(len(texts))
        if truncated := sum(columns[-1]):
            self._metrics.truncated.inc(truncated)
        return answers
