import pytest

from tests.planted import PlantedTree
from topictree import NTSNTM, TreeLAD

PLANTED = PlantedTree()
SMALL = {"epochs": 6, "max_widths": [3, 12], "embedding_size": 8}


def texts_and_labels(count, seed=0):
    """A document's labels are its planted leaf and that leaf's parent."""
    texts = [record["text"] for record in PLANTED.records(count, seed=seed)]
    leaves = [max((word.partition("_")[0] for word in text.split()), key=len) for text in texts]
    return texts, [[leaf[:2], leaf] for leaf in leaves]


@pytest.fixture(scope="session")
def neural():
    return NTSNTM(**SMALL).fit(texts_and_labels(300)[0], tokenizer="whitespace")


@pytest.fixture(scope="session")
def labelled():
    return TreeLAD(sweeps=20).fit(*texts_and_labels(400), tokenizer="whitespace")
