"""The queue, through the app in this process, where a test can hold a batch or break it."""

import asyncio
import gc
import json
import threading
import weakref

import pytest

import sba_infer
from sba_infer.service import ServiceOptions

app = pytest.importorskip("sba_infer.service.app", reason="the serve extra is not installed")
routes = pytest.importorskip("sba_infer.service.routes")

pytestmark = pytest.mark.filterwarnings("ignore::sba_infer.errors.TruncationWarning")

HEAVY = "refund " * 2000  # too much for the event loop's own thread


class Rig:
    def __init__(self, model, **options):
        self.batches, self.threads = [], []
        self.started, self.free = threading.Event(), threading.Event()
        self._plain = routes.Deployment(model, ServiceOptions())
        self.app = app.App(routes.Deployment(model, ServiceOptions(**options)))
        self.app.deployment.encode = self._encode

    def _encode(self, texts):
        self.batches.append(texts)
        self.threads.append(threading.current_thread())
        if HEAVY in texts:
            self.started.set()
            assert self.free.wait(60)
        if "poison" in texts:
            raise RuntimeError("a secret of the server's")
        return self._plain.encode(texts)

    async def ask(self, path, body=None):
        parts = [{"type": "http.request", "body": json.dumps(body).encode(), "more_body": False}]
        sent = []

        async def receive():
            return parts.pop() if parts else await asyncio.Future()

        async def send(message):
            sent.append(message)

        method = "POST" if body else "GET"
        scope = {"type": "http", "method": method, "path": path, "headers": [], "state": {}}
        await self.app(scope, receive, send)
        return sent[0]["status"], dict(sent[0]["headers"]), sent[1]["body"].decode()

    def score(self, *pairs):
        return asyncio.ensure_future(self.ask("/score", {"pairs": pairs}))

    async def hold(self):
        held = self.score((HEAVY, "a"))
        assert await asyncio.to_thread(self.started.wait, 60)
        return held


async def statuses(*requests):
    return [status for status, _, _ in await asyncio.gather(*requests)]


def test_a_lone_request_waits_for_no_timer_and_no_thread(library):
    async def scenario():
        request = rig.score(("a", "b"))
        for _ in range(4):
            await asyncio.sleep(0)
        assert request.done()

    rig = Rig(library)
    asyncio.run(scenario())
    assert rig.threads == [threading.current_thread()]


def test_whatever_may_take_long_to_check_leaves_the_event_loop(library, tmp_path):
    def on_the_loop(entry, path, body):
        index = sba_infer.Index(library)
        index.add(entry)
        index.save(tmp_path / str(n := next(numbers)))
        rig = Rig(library, index=tmp_path / str(n))
        assert asyncio.run(rig.ask(path, body))[0] == 200
        return rig.threads == [threading.current_thread()]

    numbers, long = iter(range(9)), "my parcel " * 300
    assert on_the_loop("a", "/search", {"queries": ["a"]})
    assert not on_the_loop(long, "/search", {"queries": ["a"]})
    assert not on_the_loop("a", "/search", {"queries": ["a"], "strict": True})
    assert not on_the_loop("a", "/score", {"pairs": [[long * 2, long]]})
    assert not on_the_loop("a", "/rerank", {"query": long, "texts": ["a"] * 50})


def test_requests_that_come_together_share_a_batch(library, texts):
    async def scenario():
        embedding = rig.ask("/v1/embeddings", {"input": "c"})
        return await asyncio.gather(*(rig.score((t, "b")) for t in texts[:40]), embedding)

    rig = Rig(library)
    replies = asyncio.run(scenario())
    assert list(map(len, rig.batches)) == [80, 1]  # pairs are scored together, apart from the rest
    scores = [json.loads(body)["results"][0]["score"] for _, _, body in replies[:40]]
    assert scores == library.score(texts[:40], "b").tolist()


def test_searches_with_the_same_options_share_a_pass(library, index, tmp_path, monkeypatch):
    async def scenario():
        asked = ({"queries": [str(n)], "top_k": 1 + n % 2, "min_score": -1} for n in range(6))
        return await asyncio.gather(*(rig.ask("/search", body) for body in asked))

    def noting(index, queries, *options):
        passes.append(queries)
        return search(index, queries, *options)

    index.save(tmp_path / "index")
    rig = Rig(library, index=tmp_path / "index")
    passes, search = [], sba_infer.Index.search_encoded
    monkeypatch.setattr(sba_infer.Index, "search_encoded", noting)
    replies = asyncio.run(scenario())
    assert passes == [("0", "2", "4"), ("1", "3", "5")]
    assert [len(json.loads(body)["results"][0]["hits"]) for _, _, body in replies] == [1, 2] * 3


def test_an_unknown_key_fails_no_other_search(library, index, tmp_path):
    async def scenario():
        asked = {}, {"where": {"colour": 1}}, {"where": {"shelf": 1}}, {"group_by": "colour"}
        requests = [rig.ask("/search", {"queries": ["a"], **options}) for options in asked * 2]
        assert await statuses(*requests) == [200, 400] * 4

    index.save(tmp_path / "index")
    rig = Rig(library, index=tmp_path / "index")
    asyncio.run(scenario())


def test_requests_keep_the_deployment_that_they_began_with_and_then_it_is_freed(bundle):
    async def scenario():
        before = [await rig.hold(), rig.score(("a", "b"))]
        await asyncio.sleep(0)
        old = weakref.ref(rig.app.deployment)
        rig.app.deployment = routes.Deployment(other := sba_infer.load(bundle), ServiceOptions())
        other.threshold = -1
        after = rig.score(("a", "b"))
        rig.free.set()
        replies = await asyncio.gather(*before, after)
        matches = [json.loads(body)["results"][0]["match"] for _, _, body in replies]
        assert matches == [False, False, True]
        return old

    rig = Rig(sba_infer.load(bundle))
    rig.app.deployment.model.threshold = 1
    gc.disable()  # the server freezes its first deployment, so a cycle would keep it for ever
    try:
        assert asyncio.run(scenario())() is None
    finally:
        gc.enable()


def test_a_request_that_breaks_the_model_fails_alone(library, caplog):
    async def scenario():
        requests = [rig.score((text, "b")) for text in ("a", "poison", None, "c")]
        assert await statuses(*requests) == [200, 500, 400, 200]
        assert json.loads(requests[1].result()[2])["error"]["type"] == "server_error"
        assert "secret" not in requests[1].result()[2]
        assert await statuses(rig.score(*[("a", "b")] * 2), rig.score(("a", "b"))) == [200, 200]

    rig = Rig(library, max_queue=6)
    asyncio.run(scenario())
    assert rig.batches[0] == ("a", "b", "poison", "b", "c", "b")
    assert "secret" in caplog.text


def test_a_full_queue_is_429_while_health_answers_and_then_it_recovers(library):
    async def scenario():
        held = await rig.hold()
        accepted = [rig.score(("a", "b")) for _ in range(4)]
        for _ in range(2):
            status, headers, body = await rig.score(("a", "b"))
            assert (status, headers[b"retry-after"]) == (429, b"1")
            assert json.loads(body)["error"]["code"] == "overloaded"
        assert await statuses(rig.ask("/health"), rig.ask("/metrics")) == [200, 200]
        accepted.pop().cancel()
        rig.free.set()
        assert await statuses(held, *accepted) == [200] * 4
        assert await statuses(*(rig.score(("a", "b")) for _ in range(5))) == [200] * 5
        assert await statuses(rig.score(*[("a", "b")] * 20)) == [200]  # alone, it always fits

    rig = Rig(library, max_queue=10)
    asyncio.run(scenario())


def test_waiting_bodies_are_bounded_in_bytes_too(library):
    async def scenario():
        held = await rig.hold()
        requests = [rig.score((" " * 990_000, "b")) for _ in range(20)]
        assert await statuses(*requests[16:]) == [429] * 4
        rig.free.set()
        assert await statuses(held, *requests[:16]) == [200] * 17
        assert await statuses(*(rig.score((" " * 990_000, "b")) for _ in range(2))) == [200] * 2

    rig = Rig(library, max_bytes=1_000_000)
    asyncio.run(scenario())
