"""Calls that were written for sentence-transformers and LangChain."""

import numpy as np
import pyarrow as pa
import pytest
import torch

from sba_infer import Index, SbaError
from sba_infer.bundle import GRAPH


def test_the_usual_keywords_give_the_same_vectors(model, texts, capsys):
    expected = model.encode(texts)
    options = {"batch_size": 8, "normalize_embeddings": False, "convert_to_numpy": True}
    assert np.array_equal(model.encode(texts, show_progress_bar=True, **options), expected)
    assert "600/600" in capsys.readouterr().err
    tensor = model.encode(texts, convert_to_tensor=True, device="cpu")
    assert torch.equal(tensor, torch.from_numpy(expected))
    assert model.embed_documents(texts[:2]) == expected[:2].tolist()
    assert (model.embed_query(texts[0]), model.embed_documents([])) == (expected[0].tolist(), [])


def test_documents_are_ranked_best_first(model, texts):
    scores = model.score(texts[3], texts[:9]).tolist()
    ranked = model.rank(texts[3], iter(texts[:9]))
    assert [row["score"] for row in ranked] == sorted(scores, reverse=True)
    assert all(scores[row["corpus_id"]] == row["score"] for row in ranked)
    best = {"corpus_id": 3, "score": 1.0, "text": texts[3]}
    assert model.rank(texts[3], texts[:9], top_k=1, return_documents=True) == [best]
    for wrong, message in (([], "is empty"), ("one", "not one str"), (["a", 1], "position 1")):
        with pytest.raises(SbaError, match=message):
            model.rank("a", wrong)


def test_token_ids_are_the_graphs_inputs(model, bundle, texts):
    session = pytest.importorskip("onnxruntime").InferenceSession(bundle / GRAPH)
    for some in ([*texts[:5], ""], [""]):
        ids, lengths = model.token_ids(some)
        vectors = session.run(None, {"ids": ids, "lengths": lengths})[0]
        np.testing.assert_allclose(vectors, model.encode(some), atol=1e-5)


def test_arrow_columns_are_texts(model, texts):
    table = pa.table({"text": pa.chunked_array([texts[:2], texts[2:5]]), "id": range(10, 15)})
    assert np.array_equal(model.encode(table["text"]), model.encode(texts[:5]))
    assert Index(model).add(table["text"].dictionary_encode(), table["id"]) == [*range(10, 15)]
    with pytest.raises(TypeError, match=r"position 1 .* not None"):
        model.encode(pa.array(["a", None]))
    with pytest.raises(TypeError):
        model.encode(table)
