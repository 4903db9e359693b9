import math
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from topictree.models.core.arrays import levels_of
from topictree.models.core.documents import Documents
from topictree.models.metrics.completion import Completer, Completion, split_tokens
from topictree.models.metrics.cooccurrence import WordPairs
from topictree.models.metrics.topics import (
    Reference,
    by_level,
    by_node,
    hierarchy_means,
    means,
    score_hierarchy,
    score_words,
)
from topictree.models.tree.fitted import Placement, Topics
from topictree.models.tree.word_lists import WordLists


def spelt(pairs):
    return [(pairs.words[a], pairs.words[b]) for a, b in zip(*pairs.members(), strict=True)]


def reference_of(documents, lists):
    pairs = WordPairs.needed_by([lists], 15)
    counts = [sum(a in text and b in text for text in documents) for a, b in spelt(pairs)]
    return Reference(pairs, np.array([*counts, len(documents)]))


def tree_of(parents, topics):
    return WordLists(list(range(len(topics))), [list(words) for words in topics], np.array(parents))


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
    lists = WordLists.flat(["ba"])
    reference = reference_of(documents, lists)
    scores = means(score_words(lists, reference))
    assert (scores["npmi"], scores["npmi_smoothed"]) == pytest.approx((plain, smoothed), abs=1e-8)
    assert reference.missing_words(lists, 15) == ([] if "b" in "".join(documents) else ["b"])


def test_tree_scores_by_hand():
    # Every pair of words has NPMI 1. The child's first word is the parent's seventh.
    lists = tree_of([-1, 0], ["abcdefghijklmno", "gABCDEFGHIJKLMN"])
    scores = score_words(lists, reference_of(["abcdefghijklmnoABCDEFGHIJKLMN", "?"], lists))
    assert means(scores) == pytest.approx(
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
    lists = WordLists.flat(["a"])
    scores = means(score_words(lists, reference_of(["a"], lists)))
    assert (scores["npmi"], scores["topic_uniqueness"], scores["clnpmi"]) == (0, 1, None)


def test_nodes_and_levels_of_ragged_lists_equal_plain_loops():
    rng, letters, parents = np.random.default_rng(0), list("abcdefghijklmnopqrstuvwxyz"), [3, 3, 0, -1, 0, 2]
    topics = ["".join(rng.permutation(letters)[:length]) for length in (3, 20, 15, 8, 12, 2)]
    texts = [set(rng.choice(letters[2:], 9)) for _ in range(300)]

    def npmi(a, b):
        p_a, p_b, p_both = (fmean(words <= text for text in texts) for words in ({a}, {b}, {a, b}))
        return math.log((p_both + 1e-10) / (p_a * p_b)) / -math.log(p_both + 1e-10) if p_a * p_b else 0

    def of_node(node, n):
        own, above = set(topics[node][:n]), set(topics[parents[node]][:n])
        return [
            fmean(npmi(*pair) for pair in combinations(own, 2)),
            fmean(1 / sum(word in topic[:n] for topic in topics) for word in own),
            fmean([npmi(*pair) for pair in product(above - own, own - above)] or [0]),
            len(own & above) / n,
        ]

    lists, names = tree_of(parents, topics), ["npmi_smoothed", "topic_uniqueness", "clnpmi", "overlap_rate"]
    scores = score_words(lists, reference_of(texts, lists))
    expected = [np.mean([of_node(node, n) for n in (5, 10, 15)], axis=0).tolist() for node in range(6)]
    expected[3][2:] = None, None
    for node, values in zip(by_node(lists, scores), expected, strict=True):
        assert [node[name] for name in names] == pytest.approx(values)
    levels = by_level(lists, scores)
    assert [(level["level"], level["nodes"]) for level in levels] == [(0, 1), (1, 2), (2, 2), (3, 1)]
    assert [levels[2][name] for name in names] == pytest.approx(np.add(expected[2], expected[4]) / 2)


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5, 8, 9, 1000])
def test_levels_of_a_chain_and_of_a_ring(depth):
    assert levels_of(np.arange(depth) - 1).tolist() == list(range(depth))
    with pytest.raises(ValueError, match="ancestor"):
        levels_of((np.arange(depth) - 1) % depth)


def test_pairs_follow_the_topics_and_not_the_vocabulary_squared():
    lists = WordLists.flat([f"{topic}-{rank}" for rank in range(30)] for topic in range(1000))
    assert len(WordPairs.needed_by([lists], 15).keys) == 1000 * 15 * 16 // 2


@pytest.mark.parametrize("documents", [0, 1, 64, 65, 4500])
def test_document_counts_equal_a_dense_product(documents):
    counts = np.random.default_rng(documents).poisson(np.geomspace(0.2, 0.001, 70), (documents, 70))  # common and rare
    pairs = WordPairs.needed_by([tree_of([-1, 0], [map(str, range(3, 33)), map(str, range(20, 80, 2))])], 30)
    bags, rows = Documents.from_matrix(counts), np.flatnonzero(np.arange(documents) % 7 != 3)
    found = pairs.count_in_documents(bags.word_starts, bags.word_ids, pairs.numbers(map(str, range(70))), rows)
    holds = np.pad(counts[rows] > 0, [(0, 0), (0, 10)]).astype(int)
    together = holds.T @ holds
    assert found.tolist() == [*(together[int(a), int(b)] for a, b in spelt(pairs)), holds.any(axis=1).sum()]


@pytest.mark.parametrize("size", [2, 3, 10, 100])
def test_exact_window_counts_equal_a_list_of_every_window(size):
    rng = np.random.default_rng(size)
    texts = ["".join(rng.choice(list("abcdefgh"), length)) for length in [0, 1, 2, 3, 9, 10, 11, 0, 60, 35]]
    pairs = WordPairs.needed_by([WordLists.flat(["abc", "cdez", "fa"])], 15)
    found = pairs.count_in_windows(np.cumsum([0, *map(len, texts)]), pairs.numbers("".join(texts)), size, False)
    windows = [text[start : start + size] for text in texts for start in range(max(len(text) - size + 1, 1))]
    assert found.tolist() == [*(sum(a in one and b in one for one in windows) for a, b in spelt(pairs)), len(windows)]


def test_specialization_and_affinity_equal_scipys_cosines():
    rng, parents = np.random.default_rng(0), np.array([-1, 0, 0, 0, 0, 1, 1, 2, 3])  # node 4 is no parent
    rows, frequencies = rng.dirichlet(np.ones(12), 9).astype(np.float32), rng.integers(100, size=12)
    scores = score_hierarchy(parents, rows, frequencies)
    cosines = 1 - cdist(rows, rows, "cosine")
    np.testing.assert_allclose(scores["specialization"], cdist(rows, [frequencies], "cosine")[:, 0])
    np.testing.assert_allclose(scores["affinity_to_children"], [np.nan, *cosines[range(1, 9), parents[1:]]])
    assert np.isnan(scores["affinity_to_others"][:5]).all()
    affinity, is_child = cosines[1:4, 5:], np.arange(1, 4)[:, None] == parents[5:]
    overall = hierarchy_means(scores)
    assert overall["affinity_to_children"] == pytest.approx(affinity[is_child].mean())
    assert overall["affinity_to_others"] == pytest.approx(affinity[~is_child].mean())


def dense(documents, words):
    counts = np.zeros((len(documents), words), int)
    counts[np.repeat(np.arange(len(documents)), np.diff(documents.word_starts)), documents.word_ids] = documents.counts
    return counts


def test_completion_halves_are_fair_add_up_and_ignore_blocks():
    counts = np.random.default_rng(0).poisson(1, (500, 30))
    counts[0, :3] = 64, 1000, 2**31 - 1
    documents = Documents.from_matrix(counts)
    seen, hidden = split_tokens(documents)
    assert min(seen.counts.min(), hidden.counts.min()) > 0
    np.testing.assert_array_equal(dense(seen, 30) + dense(hidden, 30), counts)
    assert np.bincount(dense(seen, 30)[counts == 2]) / np.sum(counts == 2) == pytest.approx([0.25, 0.5, 0.25], abs=0.03)
    rows = np.array([400, 7, 123])
    np.testing.assert_array_equal(dense(split_tokens(documents.take(rows))[0], 30), dense(seen, 30)[rows])


@dataclass
class Voting:
    """Each seen token votes for its likeliest topic."""

    rows: np.ndarray

    def topics(self):
        return Topics(np.array([-1, 0, 0]), np.full(3, -1), self.rows)

    def place(self, documents):
        votes = dense(documents, self.rows.shape[1]) @ (self.rows == self.rows.max(axis=0)).T + 0.5
        return Placement((votes / votes.sum(axis=1, keepdims=True)).astype(np.float32))


def test_perplexity_equals_dense_arithmetic_on_documents_with_two_halves():
    rng = np.random.default_rng(0)
    model = Voting(rng.dirichlet(np.ones(20), 3).astype(np.float32))
    documents = Documents.from_matrix(rng.poisson(0.2, (700, 20)))
    seen, hidden = split_tokens(documents)
    both = (seen.token_counts() > 0) & (hidden.token_counts() > 0)
    likelihood = (dense(hidden, 20) * np.log(model.place(seen).weights @ model.rows))[both].sum()
    done = Completer(model).complete(documents)
    assert 0 < done.documents == both.sum() < 700
    assert done.perplexity == pytest.approx(math.exp(-likelihood / hidden.token_counts()[both].sum()))
    assert Completion().perplexity is None
