"""A bad request gets an error that names its cause, and costs nobody else anything."""

import gzip
import json
import os
import select
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection

import pytest

from tests.service.servers import HOST, KEY, read_reply, serving, until

pytestmark = pytest.mark.slow


def refused(reply, status, words, param=None):
    assert reply.status == status, reply.body
    assert reply.body["error"].keys() == {"message", "type", "param", "code"}
    assert words in reply.body["error"]["message"]
    assert reply.body["error"]["param"] == param
    assert reply.body["detail"] == reply.body["error"]["message"]  # for Jina's clients


@pytest.mark.parametrize(
    ("path", "body", "words", "param"),
    [
        ("/score", {}, "is missing", "pairs"),
        ("/score", {"pairs": "ab"}, "must be an array", "pairs"),
        ("/score", {"pairs": ["ab", "cd"]}, "must be an array", "pairs[0]"),
        ("/score", {"pairs": [["a", "b"], ["a"]]}, "two texts", "pairs[1]"),
        ("/score", {"pairs": [["a", "b", "c"]]}, "two texts", "pairs[0]"),
        ("/score", {"pairs": [["a", "b"], ["ok", None]]}, "string", "pairs[1][1]"),
        ("/score", {"pairs": [[float("nan"), "b"]]}, "string", "pairs[0][0]"),
        ("/score", {"pairs": [], "attention": "yes"}, "boolean", "attention"),
        ("/score", {"pairs": [], "atention": True}, "not a field", "atention"),
        ("/score", b"[]", "must be a JSON object", None),
        ("/score", b"", "not valid JSON", None),
        ("/score", b'{"pairs": [["a", "b"]', "column 22", None),
        ("/score", '{"pairs": [["退", "款"]]}'.encode("gbk"), "in UTF-8", None),
        pytest.param("/score", b"[" * 100_000, "not valid JSON", None, id="deep"),
        pytest.param("/search", b'{"top_k": %b}' % (b"9" * 9999), "digits", None, id="digits"),
        ("/v1/embeddings", {"input": [1, 2]}, "token ids", "input"),
        ("/v1/embeddings", {"input": {"a": "b"}}, "string or an array", "input"),
        ("/v1/embeddings", {"input": ["ok", []]}, "string", "input[1]"),
        ("/v1/embeddings", {"input": "a", "dimensions": 64}, "must be 128", "dimensions"),
        ("/v1/embeddings", {"input": "a", "encoding_format": "int8"}, "base64", "encoding_format"),
        ("/v1/rerank", {"query": "a", "documents": []}, "is empty", "documents"),
        ("/rerank", {"query": "a", "texts": []}, "is empty", "texts"),
        ("/rerank", {"query": "a", "texts": ["a", 1]}, "string", "texts[1]"),
        ("/rerank", {"query": "a"}, "is missing", "documents"),
        ("/v1/embeddings", {"input": [{"image": "a"}]}, "is missing", "input[0].text"),
        ("/v1/embeddings", {"input": "a", "encoding_type": "binary"}, "float", "encoding_type"),
        ("/search", {"queries": ["a"], "strict": "yes"}, "boolean", "strict"),
        ("/v2/rerank", {"documents": ["a"]}, "is missing", "query"),
        ("/v1/rerank", {"query": "a", "documents": ["a", 1]}, "a string, or", "documents[1]"),
        ("/v1/rerank", {"query": "a", "documents": [{"url": "a"}]}, "missing", "documents[0].text"),
        ("/v1/rerank", {"query": "a", "documents": ["a"], "top_n": 0}, "equal to 1", "top_n"),
        (
            "/v1/rerank",
            {"query": "a", "documents": ["a"], "rank_fields": ["text", "title"]},
            "must be 'text'",
            "rank_fields[1]",
        ),
        ("/search", {"queries": ["a"], "where": {"colour": "red"}}, "colour", "where"),
        ("/search", {"queries": ["a"], "where": {"shelf": {"$gt": 1}}}, "a number", "where.shelf"),
        ("/search", {"queries": ["a"], "where": "shelf=1"}, "a JSON object", "where"),
        ("/search", {"queries": ["a"], "group_by": "colour"}, "colour", "group_by"),
        ("/search", {"queries": ["a"], "group_by": ["shelf"]}, "string", "group_by"),
        ("/search", {"queries": ["a"], "top_k": 0}, "than or equal to 1.", "top_k"),
        ("/search", {"queries": ["a"], "top_k": True}, "integer", "top_k"),
        ("/search", {"queries": ["a"], "min_score": float("nan")}, "a number", "min_score"),
        ("/search", {"queries": ["a"], "min_score": 10**400}, "or equal to 1", "min_score"),
        (
            "/search",
            {"queries": ["a"], "min_score": 80},
            "than or equal to 1.",
            "min_score",
        ),
    ],
)
def test_a_bad_body_is_refused_by_its_position(server, path, body, words, param):
    refused(server.ask("POST", path, body), 400, words, param)


def test_a_lone_surrogate_anywhere_is_no_failure(server):
    for body in ({"queries": [], "\ud800": 1}, {"queries": [], "top_k": "\ud800"}):
        assert server.ask("POST", "/search", body).status == 400
    assert server.ask("POST", "/v1/embeddings", {"input": "a", "model": "\ud800"}).status == 200


def test_only_plain_json_is_read(server):
    body = b'{"pairs": [["a", "b"]]}'
    for kind in ("text/plain", "application/x-www-form-urlencoded", "multipart/form-data"):
        refused(server.ask("POST", "/score", body, content_type=kind), 415, "application/json")
    zipped = server.ask("POST", "/score", gzip.compress(body), content_encoding="gzip")
    refused(zipped, 415, "uncompressed")
    for kind in (None, "Application/JSON; charset=utf-8"):
        assert server.ask("POST", "/score", b"\xef\xbb\xbf" + body, content_type=kind).status == 200


def test_an_offer_of_http2_is_declined_and_the_body_is_read(server):
    offer = {
        "connection": "Upgrade, HTTP2-Settings",
        "http2-settings": "AAMAAABk",
        "Upgrade": "h2c",
    }
    body = {"pairs": [["a", "Upgrade: h2c"]]}
    with closing(HTTPConnection(HOST, server.port, timeout=60)) as connection:
        for _ in range(2):
            connection.request("POST", "/score", json.dumps(body), server.headers | offer)
            assert json.load(connection.getresponse()) == server.post("/score", **body)


def test_the_limits_hold_to_the_byte_and_the_text(classifying):
    body = b'{"texts": ["a"]}'.ljust(1000)
    for send in (bytes, lambda whole: [whole[:600], whole[600:]]):
        assert classifying.ask("POST", "/classify", send(body)).status == 200
        refused(classifying.ask("POST", "/classify", send(body + b" ")), 413, "1,000 bytes")
    refused(classifying.ask("POST", "/classify", [b" " * 100_000] * 200), 413, "1,000 bytes")
    assert len(classifying.post("/classify", texts=["a"] * 50)["results"]) == 50
    refused(classifying.ask("POST", "/classify", {"texts": ["a"] * 51}), 413, "51 texts")


def test_too_much_of_anything_is_413(server):
    refused(server.ask("POST", "/score", {"pairs": [["a", "b"]] * 1025}), 413, "2,050 texts")
    huge = {"pairs": [["a", "b"], ["a", "x" * 1_000_001]]}
    refused(server.ask("POST", "/score", huge), 413, "over 1 MB", "pairs[1][1]")
    huge = {"query": "a", "documents": ["b", {"text": "x" * 1_000_001}]}
    refused(server.ask("POST", "/v1/rerank", huge), 413, "over 1 MB", "documents[1].text")
    huge = {"query": "x" * 100_000, "documents": ["a"] * 201}
    refused(server.ask("POST", "/v1/rerank", huge), 413, "20,100,000 characters")
    many = {"queries": ["a"] * 2000, "top_k": 11}
    refused(server.ask("POST", "/search", many), 413, "22,000 hits", "top_k")


def test_a_missing_route_says_why(server, classifying):
    refused(server.ask("POST", "/classify", {}), 404, "no classes")
    for path in ("/score", "/v1/rerank"):
        refused(classifying.ask("POST", path, {}), 404, "is a classifier")
    refused(server.ask("GET", "/score/%ff"), 404, "/v1/embeddings")
    refused(reply := server.ask("GET", "/score"), 405, "takes POST")
    assert reply.headers["allow"] == "POST"


def test_the_key_guards_all_but_health_and_the_pages(server):
    for path in ("/", "/docs", "/openapi.json", "/health"):
        assert server.ask("GET", path, authorization=None).status == 200
    for path in ("/score", "/v1/models", "/v2/rerank", "/info", "/metrics", "/health/../info"):
        refused(reply := server.ask("GET", path, authorization=None), 401, "needs its API key")
        assert reply.headers["www-authenticate"] == "Bearer"
    for wrong in (KEY, f"Basic {KEY}", "Bearer", f"Bearer {KEY[:-1]}", f"Bearer {KEY}é"):
        assert server.ask("GET", "/info", authorization=wrong).status == 401
    assert server.ask("GET", "/info", authorization=f"bearer {KEY}").status == 200
    assert KEY not in server.log + server.get("/metrics") + json.dumps(server.get("/info"))


def test_clients_cannot_add_labels_to_the_metrics(server):
    before = server.metric(name := 'sba_requests_total{route="other",status="404"}')
    for number in range(3):
        server.ask("GET", f"/made-up-{number}")
    assert server.metric(name) == before + 3
    assert "made-up" not in server.get("/metrics")


def test_without_a_key_only_the_servers_own_names_are_answered(classifying, server):
    for host in ("localhost", "LOCALHOST.:80", f"{HOST}:1", "[::1]:8000", "help.faq.test:443"):
        assert classifying.ask("GET", "/info", host=host).status == 200
    for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test:80", "a.faq.test.b"):
        for path in ("/info", "/"):
            refused(classifying.ask("GET", path, host=host), 403, "--allow-host")
    assert server.ask("GET", "/info", host="other.test").status == 200  # the key guards this one


def test_headers_are_limited_to_64_kb_with_or_without_the_key(server):
    assert server.ask("GET", "/health", cookie="a" * 65_000).status == 200
    for size in (65_536, 8_000_000):
        refused(server.ask("GET", "/info", authorization=None, cookie="a" * size), 431, "65,536")
    refused(server.ask("GET", "/" + "a" * 70_000), 431, "65,536")
    with server.connect() as connection:  # so are the trailers of a body in chunks
        head = f"POST /score HTTP/1.1\r\nAuthorization: Bearer {KEY}\r\nTransfer-Encoding: chunked"
        connection.sendall(f"{head}\r\n\r\n1\r\n[\r\n0\r\nA: {'a' * 200_000}".encode())
        assert read_reply(connection).status == 431


def test_whatever_stalls_is_closed_in_time(classifier):
    prelude = "from sba_infer.service import connection; connection.REQUEST_SECONDS = 2"
    post = b"POST /classify HTTP/1.1\r\nContent-Length: 9\r\n"
    with serving(classifier, prelude=prelude) as server, ExitStack() as stack:
        stalled = [stack.enter_context(server.connect()) for _ in range(7)]
        _silent, half, upload, again, blank, refused_early, kept = stalled
        half.sendall(post)
        upload.sendall(post + b"\r\n{")
        for connection, then in ((kept, b""), (again, post), (blank, b"\r\n")):
            connection.sendall(b"GET /health HTTP/1.1\r\n\r\n")
            assert read_reply(connection).status == 200
            connection.sendall(then)
        refused_early.sendall(post + b"Content-Type: text/plain\r\n\r\n")
        assert read_reply(refused_early).status == 415
        refused_early.sendall(b"123456789")

        refused(read_reply(upload), 408, "over 2 s")
        assert [connection.recv(1) for connection in stalled[:-1]] == [b""] * 6
        kept.sendall(b"GET /health HTTP/1.1\r\n\r\n")  # an idle connection has longer
        assert read_reply(kept).status == 200


def test_stalled_uploads_make_room_for_others_and_leave_nothing_behind(server):
    hung_up = server.metric(name := 'sba_requests_total{route="/score",status="499"}')
    body = b'{"pairs": [["a", "b"]]}'.ljust(2_000_000)
    with ExitStack() as stack:
        stalled = [stack.enter_context(server.begin("/score", len(body))) for _ in range(18)]
        for connection in stalled:
            connection.sendall(body[:-1])
        refused(read_reply(select.select(stalled, [], [], 60)[0][0]), 429, "Try again")
        for sent in (body, body.strip()):
            assert server.ask("POST", "/score", sent).status == 200
        stalled[-1].sendall(b" ")
        assert read_reply(stalled[-1]).status == 200
    until(lambda: server.metric(name) >= hung_up + 14)
    assert server.metric("sba_queue_texts") == 0
    assert 'status="500"' not in server.get("/metrics")


@pytest.mark.parametrize("which", ["server", "classifying"])
def test_schemathesis_finds_no_fault(request, which, tmp_path):
    pytest.importorskip("schemathesis")
    server = request.getfixturevalue(which)
    # The limits are in /info and not in the schema, so a valid body may be too large.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.positive_data_acceptance]\nexpected-statuses = ["200", "413"]\n'
        "[checks.negative_data_rejection]\n"
        'expected-statuses = ["400", "401", "405", "413", "415"]\n'
        # Nor does the schema know which keys the index's metadata has.
        '[[operations]]\ninclude-path = "/search"\n'
        'checks.positive_data_acceptance.expected-statuses = ["200", "400", "413"]'
    )
    done = subprocess.run(
        [
            *(sys.executable, "-c", "from schemathesis.cli import schemathesis as s; s()"),
            *("run", f"{server.url}/openapi.json", "-H", f"Authorization: Bearer {KEY}"),
            *("--checks=all", "--max-examples=10", "--seed=0", "--generation-database=none"),
        ],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "*"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert 'status="500"' not in server.get("/metrics")
