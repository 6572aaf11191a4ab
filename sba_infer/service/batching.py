"""One queue for all requests. Whatever is waiting when the model is free is the next batch."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from starlette.responses import Response

from sba_infer.service.metrics import Metrics
from sba_infer.service.responses import Json, json_response, overloaded

# Costs are in bytes of request, each about a quarter of a microsecond of the model's time.
INLINE_COST = 8_000  # up to here, a hop to the thread and back would be a real share of the work
BATCH_COST = 64_000  # larger batches are no faster, and their first requests wait for their last

Columns = Sequence[Any]  # each has an item for each text; the last says which were truncated
Work = Callable[..., Columns]  # of texts, then a plan's options


class Plan(NamedTuple):
    work: Work  # requests with the same work and options share one call of it
    answer: Callable[..., Json]  # from the request's share of each column
    cost: int
    options: tuple[Any, ...] = ()
    slow: bool = False  # for even one text, so it never runs on the event loop


class _Job(NamedTuple):
    texts: list[str]
    plan: Plan
    done: asyncio.Future[Response]


class Batcher:
    """No timer holds a request back: it waits only for the batches ahead of it."""

    def __init__(self, max_queue: int, metrics: Metrics) -> None:
        self._max_queue, self._metrics = max_queue, metrics
        self._waiting: deque[_Job] = deque()
        self._texts = 0  # waiting, or in the running batch
        self._draining: asyncio.Task[None] | None = None
        self._thread = ThreadPoolExecutor(1, "sba-batches")
        # From a refusal until the next batch ends, so that further requests need not be parsed.
        self.full = False

    def submit(self, texts: list[str], plan: Plan) -> asyncio.Future[Response]:
        """An empty queue takes a request of any size."""
        if self._texts and self._texts + len(texts) > self._max_queue:
            self.full = True
            raise overloaded()
        loop = asyncio.get_running_loop()
        job = _Job(texts, plan, loop.create_future())
        self._waiting.append(job)
        self._texts += len(texts)
        if self._draining is None:
            # It starts after the other requests that the loop has already read.
            self._draining = loop.create_task(self._drain())
        return job.done

    async def _drain(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            while self._waiting:
                batch, cost = self._take()
                if cost <= INLINE_COST and not batch[0].plan.slow:
                    outcomes = self._run(batch)
                else:
                    self._metrics.queue.set(self._texts)
                    outcomes = await loop.run_in_executor(self._thread, self._run, batch)
                for job, outcome in zip(batch, outcomes, strict=True):
                    self._texts -= len(job.texts)
                    if job.done.cancelled():
                        continue
                    if isinstance(outcome, Exception):
                        job.done.set_exception(outcome)
                    else:
                        job.done.set_result(outcome)
                self.full = False
                if self._waiting:
                    await asyncio.sleep(0)  # many small batches must not hold the loop either
        finally:
            self._draining = None
            self._metrics.queue.set(self._texts)

    def _take(self) -> tuple[list[_Job], int]:
        """The oldest request, and those soon after it that need the same work."""
        batch, others = [self._waiting.popleft()], []
        work, _, cost, options, _ = batch[0].plan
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

    def _run(self, batch: list[_Job]) -> list[Response | Exception]:
        texts = tuple([text for job in batch for text in job.texts])
        try:
            columns = batch[0].plan.work(texts, *batch[0].plan.options)
            responses: list[Response | Exception] = []
            end = 0
            for job in batch:
                rows = slice(end, end := end + len(job.texts))
                responses.append(json_response(job.plan.answer(*[each[rows] for each in columns])))
        except Exception as error:
            # Each runs again alone, so that only the culprit fails.
            return [self._run([job])[0] for job in batch] if len(batch) > 1 else [error]
        self._metrics.batches.observe(len(texts))
        if truncated := sum(columns[-1]):
            self._metrics.truncated.inc(truncated)
        return responses
