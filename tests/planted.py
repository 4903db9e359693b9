"""Documents drawn from a known tree of topics. A word's name says which node owns it: `n12_7` is leaf 2 of branch 1."""

from collections import Counter
from itertools import product

import numpy as np

from topictree.models.core.documents import Documents
from topictree.models.core.matrices import as_dense

WORDS_PER_NODE = 20


class PlantedTree:
    def __init__(self, fan_outs=(3, 3)):
        self.leaves = ["n" + "".join(map(str, path)) for path in product(*map(range, fan_outs))]
        self.nodes = sorted({leaf[:length] for leaf in self.leaves for length in range(1, len(leaf) + 1)})
        self.words = [f"{node}_{index}" for node in self.nodes for index in range(WORDS_PER_NODE)]

    def counts(self, documents, length=60, leaves_per_document=1, seed=0):
        """Sorted by each document's first leaf."""
        rng = np.random.default_rng(seed)
        zipf = 1 / np.arange(3, WORDS_PER_NODE + 3)
        on_path = np.array(
            [[leaf.startswith(node) * (2 + (leaf == node)) for node in self.nodes] for leaf in self.leaves]
        )
        paths = np.kron(on_path / on_path.sum(axis=1, keepdims=True), zipf / zipf.sum())
        chosen = rng.integers(len(self.leaves), size=(documents, leaves_per_document))
        chosen[:, 0].sort()
        mixtures = np.einsum("dl,dlw->dw", rng.dirichlet(np.ones(leaves_per_document), documents), paths[chosen])
        return rng.multinomial(length, mixtures / mixtures.sum(axis=1, keepdims=True))

    def documents(self, *arguments, **keywords):
        return Documents.from_matrix(self.counts(*arguments, **keywords))

    def records(self, *arguments, **keywords):
        rows = self.counts(*arguments, **keywords)
        return [{"id": str(index), "text": " ".join(np.repeat(self.words, row))} for index, row in enumerate(rows)]

    def edges(self):
        return sorted((node[:-1], node) for node in self.nodes[1:])


def owner(top_words):
    """The planted node that owns at least 8 of a topic's 10 likeliest words, or "mixed"."""
    node, votes = Counter(word.partition("_")[0] for word in top_words[:10]).most_common(1)[0]
    return node if votes >= 8 else "mixed"


def found_edges(topics, words):
    owners = [owner([words[index] for index in np.argsort(-row)[:10]]) for row in as_dense(topics.word_probabilities)]
    return sorted((owners[parent], owners[node]) for node, parent in enumerate(topics.parents) if parent >= 0)
