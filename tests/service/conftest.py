import pytest

import sba_infer
from tests import made_up
from tests.service.servers import KEY, MARKUP, READY_MADE, serving


@pytest.fixture(scope="session")
def library(bundle):
    """The model at the precision that the server takes."""
    return sba_infer.load(bundle)


@pytest.fixture(scope="session")
def index(library, pairs):
    index = sba_infer.Index(library)
    questions = sorted({pair[0] for pair in pairs})
    metadata = [{"answer": text.upper(), "shelf": n % 3} for n, text in enumerate(questions)]
    index.add(questions, metadata=metadata)
    index.add(["half an emoji \ud83d", "a long id"], ids=["odd", 1 << 100])
    index.add("transfer 100 dollars to my savings account", ids="transfer")
    return index


@pytest.fixture(scope="session")
def server(bundle, index, tmp_path_factory):
    index.save(folder := tmp_path_factory.mktemp("served") / "index")
    with serving(bundle, "--index", folder, key=KEY) as server:
        yield server


@pytest.fixture(scope="session")
def faq_server(tmp_path_factory):
    """The ready-made model, with a small FAQ."""
    index = sba_infer.Index(sba_infer.load(READY_MADE))
    index.add("Cancel my order", metadata=[{"answer": "Open Orders, and choose Cancel."}])
    index.add("Where is my parcel?", metadata=[{"answer": "See the tracking link."}])
    odd = {MARKUP: MARKUP, "answer": f"Yes.\n{MARKUP}"}
    index.add("Can I return it within 30 days?", metadata=[odd])
    index.answer_key = "answer"
    index.save(folder := tmp_path_factory.mktemp("faq") / "faq.index")
    with serving(READY_MADE, "--index", folder, "--min-score=0.5") as server:
        yield server


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    classes = "<b>billing</b>", "配送", "7"
    return made_up.random_bundle(tmp_path_factory.mktemp("classifier"), scale=4.0, classes=classes)


@pytest.fixture(scope="session")
def classifying(classifier):
    options = "--max-texts=50", "--max-bytes=1000", "--allow-host=*.faq.test"
    with serving(classifier, *options) as server:
        yield server
