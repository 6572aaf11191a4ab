"""The server's answers are the library's, bit for bit."""

import base64
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sba_infer
from tests.service.servers import KEY

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::sba_infer.errors.TruncationWarning"),
]

ODD = [
    "",
    " ",
    "\u200b",
    "🦜",
    "\ud800",
    "a\0b",
    "\ufeffＶＩＰ123",
    '"</script>\\',
    "refund " * 300,
]
SENT, OTHER_SUM = (f"transfer {n} dollars to my savings account" for n in (100, 900))


def verdicts(library, pairs):
    a, b = zip(*pairs, strict=True)
    found = library.compare(a, b)
    conflicts = [conflict and conflict._asdict() for conflict in found.conflict]
    numbers = found.score.tolist(), found.match.tolist(), found.probability.tolist()
    return list(zip(*numbers, conflicts, strict=True))


def served_verdicts(server, pairs):
    results = server.post("/score", pairs=pairs)["results"]
    return [(r["score"], r["match"], r["probability"], r["conflict"]) for r in results]


def test_scores_are_the_librarys(server, library, texts):
    pairs = [*zip(texts[:300], texts[300:], strict=True), *((a, b) for a in ODD for b in ODD)]
    assert served_verdicts(server, pairs) == verdicts(library, pairs)
    assert served_verdicts(server, pairs[:1]) == verdicts(library, pairs[:1])
    assert served_verdicts(server, []) == []


def test_each_route_that_decides_shows_the_conflict(server):
    (result,) = server.post("/score", pairs=[[OTHER_SUM, SENT]])["results"]
    assert result["score"] >= server.get("/info")["threshold"]
    assert (result["match"], result["probability"]) == (False, 0)
    conflict = result["conflict"]
    assert conflict["kind"] == "number"
    assert ("900" in conflict["a"], "100" in conflict["b"]) == (True, True)

    ranked = server.post("/v1/rerank", query=OTHER_SUM, documents=[SENT, "hello"])["results"]
    assert [(r["index"], r["conflict"]) for r in ranked] == [(1, None), (0, conflict)]
    assert (ranked[1]["relevance_score"], ranked[1]["score"]) == (0, result["score"])

    for strict, expected in ((False, [conflict]), (True, [])):
        (found,) = hits(server, [OTHER_SUM], strict=strict, top_k=20)
        assert [hit["conflict"] for hit in found if hit["id"] == "transfer"] == expected


def test_attention_comes_on_request(server, library):
    pairs = [["怎么退款", "how do I get a refund"], ["", "\ud800"], [ODD[-1], "hi"]]
    assert "attention" not in server.post("/score", pairs=pairs)["results"][0]
    results = server.post("/score", pairs=pairs, attention=True)["results"]
    for pair, result in zip(pairs, results, strict=True):
        served = [[(t["token"], t["weight"]) for t in tokens] for tokens in result["attention"]]
        assert served == [library.explain(text) for text in pair]


def test_the_openai_client_gets_the_librarys_vectors(server, library, texts):
    openai = pytest.importorskip("openai")
    direct = openai.DefaultHttpxClient(trust_env=False)  # past any proxy
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, http_client=direct) as client:
        (card,) = client.models.list()
        assert openai.types.Model.model_validate(card.to_dict()).id == "model.sba"
        for given, listed, options in (
            (texts[:100], texts[:100], {}),
            ("怎么退款", ["怎么退款"], {"encoding_format": "float", "dimensions": 128}),
        ):
            answer = client.embeddings.create(model="any", input=given, user="me", **options)
            vectors = np.array([row.embedding for row in answer.data], np.float32)
            assert vectors.tobytes() == library.encode(listed).tobytes()
            assert [row.index for row in answer.data] == list(range(len(listed)))
            tokens = sum(len(library.tokenize(text)) for text in listed)
            assert answer.usage.prompt_tokens == answer.usage.total_tokens == tokens
        floats = client.embeddings.create(model="any", input="", encoding_format="float").to_dict()
        checked = openai.types.CreateEmbeddingResponse.model_validate(floats, strict=True)
        assert (checked.model, any(checked.data[0].embedding)) == ("model.sba", False)
        with pytest.raises(openai.BadRequestError, match="token ids") as refused:
            client.embeddings.create(model="any", input=[[1, 2]])
        assert refused.value.param == "input"
        with pytest.raises(openai.AuthenticationError):
            client.with_options(api_key="wrong").embeddings.create(model="any", input="a")


def test_odd_texts_have_the_librarys_vectors_in_both_encodings(server, library):
    expected = library.encode(ODD).tobytes()
    data = server.post("/v1/embeddings", input=ODD, encoding_format=None, unknown=1)["data"]
    assert np.array([row["embedding"] for row in data], np.float32).tobytes() == expected
    data = server.post("/v1/embeddings", input=ODD, encoding_format="base64")["data"]
    assert b"".join(base64.b64decode(row["embedding"]) for row in data) == expected


def test_a_long_text_is_cut_by_the_librarys_rule_and_the_answer_says_so(server, library):
    most = server.get("/info")["max_tokens"]
    long = ["? " * (most - 1), "? " * most, "? " * (most + 1), "? " * most + "refund", "x" * 12_000]
    cut = [False, False, True, True, True]
    before = server.metric("sba_truncated_texts_total")

    answer = server.post("/v1/embeddings", input=long)
    vectors = np.array([row["embedding"] for row in answer["data"]], np.float32)
    assert vectors.tobytes() == library.encode(long).tobytes()
    assert answer["usage"]["total_tokens"] == 5 * most - 1
    for results in (
        answer["data"],
        server.post("/score", pairs=[[text, "hi"] for text in long])["results"],
        server.post("/score", pairs=[["hi", text] for text in long], attention=True)["results"],
        server.post("/search", queries=long)["results"],
    ):
        assert [result["truncated"] for result in results] == cut
    assert server.metric("sba_truncated_texts_total") - before == 4 * sum(cut)
    assert "Warning" not in server.log


def ranking(library, query, documents):
    """Each document's position and probability, best first."""
    scores, chances = library.score(query, documents), library.probability(query, documents)
    return [(n, float(chances[n])) for n in np.lexsort((-scores, -chances)).tolist()]


def test_coheres_clients_get_the_librarys_ranking(server, library, texts, monkeypatch):
    cohere = pytest.importorskip("cohere")
    monkeypatch.setenv("no_proxy", "*")
    query, documents = texts[0], texts[:30]
    options = {"model": "any", "query": query, "top_n": 7}
    old, new = (kind(KEY, base_url=server.url) for kind in (cohere.Client, cohere.ClientV2))
    objects = [{"text": text, "id": f"d{n}"} for n, text in enumerate(documents)]
    for answer in (
        new.rerank(documents=documents, max_tokens_per_doc=512, **options),
        old.rerank(documents=documents, max_chunks_per_doc=1, **options),
        old.rerank(documents=objects, rank_fields=["text"], return_documents=True, **options),
    ):
        found = [(result.index, result.relevance_score) for result in answer.results]
        assert found == ranking(library, query, documents)[:7]
    assert [r.document.dict() for r in answer.results] == [objects[n] for n, _ in found]
    with pytest.raises(cohere.BadRequestError, match="`documents` is empty"):
        new.rerank(documents=[], **options)


def test_rerank_answers_in_jinas_form(server, library):
    query, texts = "how do I get a refund", ["怎么退款", "where is my parcel", ODD[-1], "\ud800 a"]
    answer = server.post("/v1/rerank", query=query, documents=["", *texts], model="any", top_n=99)
    *results, empty = answer["results"]
    assert [(r["index"] - 1, r["relevance_score"]) for r in results] == ranking(
        library, query, texts
    )
    for result in results:
        text = texts[result["index"] - 1]
        assert (result["document"], result["score"]) == ({"text": text}, library.score(query, text))
        assert result["truncated"] == (text == ODD[-1])
    assert (empty["index"], empty["relevance_score"]) == (0, 0)
    assert answer["usage"]["total_tokens"] == sum(len(library.tokenize(t)) for t in (query, *texts))

    twice = [{"text": "a", "index": 5}, "a"]
    bare = server.post("/v1/rerank", query="a", documents=twice, return_documents=False)["results"]
    assert [(result["index"], "document" in result) for result in bare] == [(0, False), (1, False)]


def test_rerank_answers_the_clients_of_vllm_and_of_text_embeddings_inference(server, library):
    query, texts = "how do I get a refund", ["where is my parcel", "怎么退款", "a refund, please"]
    expected = ranking(library, query, texts)
    # LiteLLM's hosted_vllm and RAGFlow's LocalAI send this.
    results = server.post("/rerank", model="m", query=query, documents=texts, top_n=3)["results"]
    assert [(result["index"], result["relevance_score"]) for result in results] == expected
    # LlamaIndex's client for text-embeddings-inference reads a bare list.
    results = server.post("/rerank", query=query, texts=texts, truncate=True, raw_scores=False)
    assert [(result["index"], result["score"]) for result in results] == expected
    assert "text" not in results[0]
    results = server.post("/rerank", query=query, texts=texts, return_text=True)
    assert [result["text"] for result in results] == [texts[n] for n, _ in expected]


def test_ragflows_jina_and_xinference_clients_are_understood(server, library):
    given = [{"text": "怎么退款"}, {"text": "a refund"}]
    data = server.post("/v1/embeddings", model="m", input=given, encoding_type="float")["data"]
    vectors = np.array([row["embedding"] for row in data], np.float32)
    assert vectors.tobytes() == library.encode(["怎么退款", "a refund"]).tobytes()
    for quoted in ("true", "false"):
        body = {"query": "a", "documents": ["b"], "return_documents": quoted, "return_len": "true"}
        assert ("document" in server.post("/v1/rerank", **body)["results"][0]) == (quoted == "true")


def hits(server, queries, **options):
    return [
        result["hits"] for result in server.post("/search", queries=queries, **options)["results"]
    ]


def test_search_gives_the_indexs_hits(server, index, texts):
    queries = [*texts[:20], *ODD, "half an emoji \ud83d", "a long id"]
    expected = [[hit.as_json() for hit in found] for found in index.search(queries, top_k=3)]
    assert hits(server, queries, top_k=3.0, min_score=-1) == expected
    assert [found[0]["id"] for found in expected[-2:]] == ["odd", 1 << 100]


def test_search_says_no_match_below_the_indexs_floor(server, index, texts):
    expected = index.search(texts, 20, index.min_score)
    assert expected != index.search(texts, 20)
    assert hits(server, texts, top_k=20) == [[h.as_json() for h in found] for found in expected]
    before = [server.metric(name) for name in ("sba_queries_total", "sba_unmatched_queries_total")]
    assert hits(server, ["what's the weather", SENT, "zzz"], min_score=0.999)[::2] == [[], []]
    after = [server.metric(name) for name in ("sba_queries_total", "sba_unmatched_queries_total")]
    assert np.subtract(after, before).tolist() == [3, 2]


def test_search_filters_and_groups_by_the_metadata(server, index):
    for wanted, shelves in ((1, [1]), ([0, 2], [0, 2])):
        expected = [hit.as_json() for hit in index.search("refund", where={"shelf": wanted})]
        assert {hit["metadata"]["shelf"] for hit in expected} <= set(shelves)
        assert hits(server, ["refund"], min_score=-1, where={"shelf": wanted}) == [expected]
    (found,) = hits(server, ["refund"], min_score=-1, where={"shelf": [0, 2]}, group_by="shelf")
    assert sorted(hit["metadata"]["shelf"] for hit in found) == [0, 2]


def test_a_classifier_gives_the_librarys_classes(classifying, classifier):
    texts = ["abc", "zebra", "quick fox", "", "\ud800", "a " * 200]
    results = classifying.post("/classify", texts=texts)["results"]
    expected = sba_infer.load(classifier).classify(texts)
    assert [(result["label"], result["probability"]) for result in results] == expected
    assert [result["truncated"] for result in results] == [False] * 5 + [True]
    assert classifying.post("/classify", texts=[]) == {"results": []}


def test_info_describes_the_model_and_the_limits(server, library, index, classifying):
    info = server.get("/info")
    for name in ("fingerprint", "backend", "precision", "dimension", "threshold"):
        assert info[name] == getattr(library, name)
    assert (info["task"], info["index_size"]) == ("similarity", len(index))
    assert info["min_score"] == index.min_score
    info = classifying.get("/info")
    assert (info["task"], info["labels"][1:], info["threshold"]) == (
        "classify",
        ["配送", "7"],
        None,
    )
    assert (info["max_texts"], info["max_bytes"], info["index_size"]) == (50, 1000, None)


def test_the_samples_of_the_docs_page_are_real(faq_server):
    def alike(sample, real):
        """Numbers may differ with the CPU, and an embedding is shortened."""
        if isinstance(sample, dict):
            return sample.keys() == real.keys() and all(alike(sample[k], real[k]) for k in real)
        if isinstance(sample, list):
            return len(sample) <= len(real) and all(map(alike, sample, real))
        return sample == (pytest.approx(real, abs=0.02) if isinstance(real, float) else real)

    for path, item in faq_server.get("/openapi.json")["paths"].items():
        if operation := item.get("post"):
            parts = operation["requestBody"], operation["responses"]["200"]
            request, sample = (part["content"]["application/json"]["example"] for part in parts)
            real = faq_server.post(path, **request)
            assert alike(sample, real), (sample, real)


def test_concurrent_clients_each_get_their_own_answer(server, library, index, texts):
    def check(n):
        mine = texts[n : n + 1 + n % 7 * 8]
        pairs = [(text, texts[n]) for text in mine]
        if n % 4 == 0:
            assert server.ask("POST", "/score", {"pairs": [*pairs, ["a", None]]}).status == 400
        elif n % 4 == 1:
            expected = [[h.as_json() for h in found] for found in index.search(mine, 1 + n % 3)]
            assert hits(server, mine, top_k=1 + n % 3, min_score=-1) == expected
        else:
            assert served_verdicts(server, pairs) == verdicts(library, pairs)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(check, range(32)))
