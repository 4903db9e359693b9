import math
from itertools import product

import numpy as np
import pytest

from topictree.models.completion import split_tokens
from topictree.models.cooccurrence import count_pairs
from topictree.models.documents import Documents
from topictree.models.metrics import Reference, pairs_needed, score_tree
from topictree.models.tree import Node, TopicTree


def reference_of(documents, pairs):
    return Reference(len(documents), {(a, b): sum(a in text and b in text for text in documents) for a, b in pairs})


def chain(*word_lists):
    nodes = [Node(i, i - 1 if i else None, i, None, 0.5, list(words), []) for i, words in enumerate(word_lists)]
    return TopicTree("id", nodes)


@pytest.mark.parametrize(
    ("documents", "plain", "smoothed"),
    [
        (["ab", "ab", "a", "a", "x", "x", "x", "x"], 0.5, 0.5),  # ln 2 / ln 4
        (["ab", "a", "b", "x"], 0, 0),
        (["ab", "ab"], 1, 1),
        (["a", "b"], 0, -1 + math.log(4) / math.log(1e10)),
        (["a", "a"], 0, 0),
    ],
    ids=["accompanies", "independent", "everywhere", "never together", "unseen word"],
)
def test_npmi_by_hand(documents, plain, smoothed):
    reference = reference_of(documents, [("a", "a"), ("a", "b"), ("b", "b")])
    assert reference.npmi("b", "a", smoothed=False) == pytest.approx(plain)
    assert reference.npmi("a", "b", smoothed=True) == pytest.approx(smoothed, abs=1e-8)


def test_tree_scores_by_hand():
    # Every pair of words has NPMI 1. The child's first word is the parent's seventh.
    tree = chain("abcdefghijklmno", "gABCDEFGHIJKLMN")
    scores = score_tree(tree, reference_of(["abcdefghijklmnoABCDEFGHIJKLMN", "?"], pairs_needed(tree)))
    assert scores == pytest.approx(
        {
            "npmi": 1,
            "npmi_smoothed": 1,
            "clnpmi": 1,
            "clnpmi_as_published": (25 / 25 + 81 / (25 + 81) + 196 / (25 + 81 + 196)) / 3,
            "topic_uniqueness": (1 + 9.5 / 10 + 14.5 / 15) / 3,
            "overlap_rate": (0 + 1 / 10 + 1 / 15) / 3,
        }
    )


def test_a_lone_root_with_one_word_has_no_edge_scores():
    tree = chain("a")
    scores = score_tree(tree, reference_of(["a"], pairs_needed(tree)))
    assert (scores["npmi"], scores["topic_uniqueness"], scores["clnpmi"]) == (0, 1, None)


@pytest.mark.parametrize("documents", [0, 1, 64, 65, 300])
def test_pair_counts_equal_a_dense_product(documents):
    counts = np.random.default_rng(documents).poisson(0.5, (documents, 70))
    pairs = np.array(list(product(range(3, 70), range(0, 70, 2))), np.int32)
    holds = (counts > 0).astype(int)
    found = count_pairs(Documents.from_matrix(counts), pairs, 70)
    np.testing.assert_array_equal(found, (holds.T @ holds)[pairs[:, 0], pairs[:, 1]])


def test_completion_halves_add_up_to_each_document():
    counts = np.random.default_rng(0).poisson(1, (50, 30))
    halves = np.zeros((2, *counts.shape), int)
    for dense, half in zip(halves, split_tokens(Documents.from_matrix(counts)), strict=True):
        assert half.counts.min() > 0
        dense[np.repeat(np.arange(50), np.diff(half.word_starts)), half.word_ids] = half.counts
    np.testing.assert_array_equal(halves.sum(axis=0), counts)
    assert halves[0].sum() == pytest.approx(counts.sum() / 2, rel=0.1)
