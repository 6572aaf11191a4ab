import pytest

import sba_infer
from tests import made_up
from tests.service.servers import KEY, serving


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
    return index


@pytest.fixture(scope="session")
def server(bundle, index, tmp_path_factory):
    index.save(folder := tmp_path_factory.mktemp("served") / "index")
    with serving(bundle, "--index", folder, key=KEY) as server:
        yield server


@pytest.fixture(scope="session")
def classifier(tmp_path_factory):
    checkpoint = made_up.untrained(scale=4.0, dimension=3, classes=("<b>billing</b>", "配送", "7"))
    return made_up.unchecked_bundle(tmp_path_factory.mktemp("classifier"), checkpoint)


@pytest.fixture(scope="session")
def classifying(classifier):
    with serving(classifier, "--max-texts", 50, "--max-bytes", 1000) as server:
        yield server
