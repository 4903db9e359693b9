import math

import numpy as np
import torch

from tests.models.ntsntm.network.helpers import WORDS, random_counts
from tests.planted import PlantedTree
from topictree.models.core import association as module
from topictree.models.core.association import Association
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Alone


def every_pair(association):
    words = torch.arange(len(association.partners))[None]
    return association.between(words, words)[0].numpy()


def plain_strengths(counts):
    holders = [set(np.flatnonzero(column)) for column in counts.T]
    strengths = np.zeros((len(holders), len(holders)))
    for i, j in np.ndindex(strengths.shape):
        if i != j and (both := len(holders[i] & holders[j])):
            p_i, p_j, p_both = (number / len(counts) for number in (len(holders[i]), len(holders[j]), both))
            npmi = math.log(p_both / (p_i * p_j)) / -math.log(p_both)
            strengths[i, j] = max(npmi, 0) * both / (both + module._PRIOR_DOCUMENTS)
    return strengths


def test_strengths_are_shrunken_positive_npmi():
    counts = random_counts(80)
    counts[:, 3] = 0
    found = every_pair(Association.count(Documents.from_matrix(counts), WORDS, Alone()))
    np.testing.assert_allclose(found, plain_strengths(counts), atol=1e-5)


def test_a_long_vocabulary_keeps_each_words_strongest_partners(monkeypatch):
    for name, value in (("_PARTNER_RANGE", (5, 5)), ("_CONTEXT_WORDS", 30)):
        monkeypatch.setattr(module, name, value)
    counts = random_counts(300)
    counts[100:, 30:] = 0
    association = Association.count(Documents.from_matrix(counts), WORDS, Alone())
    assert association.partners.shape == (WORDS, 5)
    found, expected = every_pair(association), plain_strengths(counts)
    assert not found[:, 30:].any()
    np.testing.assert_allclose(np.sort(found)[:, -5:], np.sort(expected[:, :30])[:, -5:], atol=1e-5)


def test_word_vectors_match_an_exact_svd():
    planted = PlantedTree()
    association = Association.count(planted.documents(500), len(planted.words), Alone())
    vectors = association.word_vectors(9, torch.Generator().manual_seed(0)).numpy()
    left, singular_values, _ = np.linalg.svd(every_pair(association))
    np.testing.assert_allclose(vectors @ vectors.T, left[:, :9] * singular_values[:9] @ left[:, :9].T, atol=5e-3)
