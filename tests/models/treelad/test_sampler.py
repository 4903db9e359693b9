"""The sampler against slow transcriptions of the poster."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats

from topictree.models.documents import Documents
from topictree.models.rank import Alone, Rank
from topictree.models.treelad.sampler import Sampler
from topictree.models.treelad.sampling_kernel import LOG_UNIT
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.topics import TopicState, draw_dirichlet
from topictree.models.treelad.tree import LabelTree

PARENTS = [-1, 0, 0, 0, 1, 1, 2, 2, 4, 4, 6]
TREE = LabelTree(np.array(PARENTS), np.arange(1, len(PARENTS)))
ALPHA, M, PI, BETA, GAMMA = 0.4, 0.35, 2.5, 0.2, 7.0
WORDS = 12


def settings(**given):
    return TreeLADSettings(
        child_concentration=ALPHA,
        stop_probability=M,
        stop_concentration=PI,
        root_smoothing=BETA,
        parent_strength=GAMMA,
        **given,
    )


def path(node):
    return [] if node < 0 else [*path(PARENTS[node]), node]


def children(node, subtree):
    return [child for child in subtree if PARENTS[child] == node]


def within(node, assigned):
    return sum(node in path(other) for other in assigned)


def node_probability(node, subtree, others):
    """The poster's first equation, in which a leaf of the subtree always stops."""
    probability = 1.0
    if children(node, subtree):
        probability = (others.count(node) + M * PI) / (within(node, others) + PI)
    for i in path(node)[:-1]:
        probability *= (within(i, others) - others.count(i) + (1 - M) * PI) / (within(i, others) + PI)
    for j in path(node)[1:]:
        siblings = children(PARENTS[j], subtree)
        probability *= (within(j, others) + ALPHA) / sum(within(sibling, others) + ALPHA for sibling in siblings)
    return probability


def dirichlet_parameters(counts, assumption):
    """The poster's second equation, with each parent at its mean."""

    def used(node):
        handed = [used(child) for child in children(node, range(len(PARENTS)))]
        return counts[node] + sum(np.minimum(own, 1) if assumption == "minimal" else own for own in handed)

    def parameters(node):
        if node == 0:
            return used(0) + BETA
        above = parameters(PARENTS[node])
        return used(node) + GAMMA * above / above.sum()

    return np.array([parameters(node) for node in range(len(PARENTS))])


def recount(documents, assignments):
    counts = np.zeros((len(PARENTS), WORDS), int)
    np.add.at(counts, (assignments, np.repeat(documents.word_ids, documents.counts)), 1)
    return counts


@pytest.mark.parametrize("sampler_name", ["ad-lda", "exact"])
@pytest.mark.parametrize(
    ("restriction", "labelled_nodes", "subtree"),
    [
        ("paths", [4, 6], [0, 1, 2, 4, 6]),
        ("paths", [3, 8, 9], [0, 1, 3, 4, 8, 9]),
        ("descendants", [4, 6], [0, 1, 2, 4, 6, 8, 9, 10]),
        ("branches", [4, 6], [0, 1, 2, 4, 5, 6, 7, 8, 9, 10]),
        ("paths", [], list(range(11))),
    ],
)
def test_token_probabilities_follow_the_equation(sampler_name, restriction, labelled_nodes, subtree):
    random = np.random.default_rng(0)
    matrix = random.poisson(2, (15, WORDS))
    labels = [random.choice(10, 2, replace=False).tolist() for _ in matrix[1:]]
    documents = Documents.from_matrix(matrix, [*labels, [node - 1 for node in labelled_nodes]])
    sampler = Sampler(Rank([documents]), TREE, WORDS, settings(sampler=sampler_name, subtree=restriction), seed=1)
    sampler.sweep(0)
    word = documents.word_ids[-1]
    for sweep in range(1, 8):
        before = recount(documents, sampler.assignments(0))
        topics = sampler.topics.weights.astype(float)
        sampler.sweep(sweep)

        # Nothing has moved since the last token was drawn, so the others' nodes are those that it saw.
        assigned = sampler.assignments(0)
        if sampler_name == "ad-lda":
            topics = dirichlet_parameters(before, "minimal") - before + recount(documents, assigned)
            topics[assigned[-1], word] -= 1
        topics /= topics.sum(axis=1, keepdims=True)
        others = assigned[-matrix[-1].sum() : -1].tolist()
        expected = np.array([node_probability(node, subtree, others) * topics[node, word] for node in subtree])
        chances = sampler.workspace.chances[: len(subtree)]
        assert set(others) <= set(subtree)
        np.testing.assert_allclose(chances / chances.sum(), expected / expected.sum(), rtol=1e-4, atol=1e-7)


def with_fixed_topics(documents, topics):
    sampler = Sampler(Rank([documents]), TREE, WORDS, settings(sampler="exact"), seed=0)
    sampler.sweep(0)
    sampler.topics.weights[:] = topics
    return sampler


def test_assignments_follow_the_enumerated_posterior():
    subtree, words, copies = [0, 1, 2, 4, 5], [0, 0, 1, 2], 60_000
    topics = np.random.default_rng(0).dirichlet([4] * WORDS, len(PARENTS))

    def log_joint(assigned):
        """From the generative story, with each ω and θ integrated out, and so not from the sampling equation."""
        total = np.log(topics[assigned, words]).sum()
        for node in subtree:
            if below := [within(child, assigned) for child in children(node, subtree)]:
                total += special.betaln(assigned.count(node) + M * PI, sum(below) + (1 - M) * PI)
                total += special.gammaln(np.add(below, ALPHA)).sum() - math.lgamma(sum(below) + len(below) * ALPHA)
        return total

    posterior = special.softmax([log_joint(list(state)) for state in itertools.product(subtree, repeat=len(words))])
    documents = Documents.from_matrix(np.tile(np.bincount(words), (copies, 1)), [[1, 3, 4]] * copies)
    sampler = with_fixed_topics(documents, topics)
    for sweep in range(1, 40):
        sampler.assign(0, documents, sweep)
    states = np.searchsorted(subtree, sampler.assignments(0)).reshape(copies, -1)
    observed = np.bincount(np.ravel_multi_index(states.T, [len(subtree)] * len(words)), minlength=len(posterior))
    assert stats.chisquare(observed, posterior * copies).pvalue > 1e-3


def test_log_likelihood_of_one_token_is_its_prior_probability():
    topics = np.random.default_rng(0).dirichlet([1] * WORDS, len(PARENTS))
    documents = Documents.from_matrix([[0, 0, 1]], [[3, 5]])
    subtree = [0, 1, 2, 4, 6]
    expected = sum(node_probability(node, subtree, []) * topics[node, 2] for node in subtree)
    units, _ = with_fixed_topics(documents, topics).assign(0, documents, 1)
    assert units * LOG_UNIT == pytest.approx(math.log(expected), abs=1e-5)


def test_log_likelihood_of_a_long_document_does_not_underflow():
    documents = Documents.from_matrix([[5000] * WORDS], [[3, 5]])
    units, tokens = with_fixed_topics(documents, 1 / WORDS).assign(0, documents, 1)
    assert units * LOG_UNIT / tokens == pytest.approx(-math.log(WORDS))


@pytest.mark.parametrize("assumption", ["minimal", "maximal"])
def test_topics_average_the_kept_means_of_the_second_equation(assumption):
    random = np.random.default_rng(0)
    state = TopicState(TREE, WORDS, settings(path_assumption=assumption))
    means = []
    for sweep in range(4):
        state.counts[:] = random.poisson(3, state.counts.shape) * (random.random(state.counts.shape) < 0.3)
        state.update(0, sweep, Alone(), keep=sweep >= 2)
        parameters = dirichlet_parameters(state.counts, assumption)
        np.testing.assert_allclose(state.weights, parameters, rtol=1e-5)
        means.append(parameters / parameters.sum(axis=1, keepdims=True))
    np.testing.assert_allclose(state.average(), np.mean(means[2:], axis=0), rtol=1e-5)


def test_exact_draws_each_topic_around_its_parents_draw():
    state = TopicState(LabelTree(np.array([-1, 0]), np.array([1])), 2, settings(sampler="exact"))
    state.counts[:] = [[1, 2], [3, 0]]
    draws = []
    for sweep in range(1500):
        state.update(0, sweep, Alone(), keep=False)
        draws.append(state.weights[:, 1].astype(float))
    root, child = np.transpose(draws)
    assert stats.kstest(root, stats.beta(2 + BETA, 2 + BETA).cdf).pvalue > 1e-3
    assert stats.kstest(stats.beta(GAMMA * root, 3 + GAMMA * (1 - root)).cdf(child), "uniform").pvalue > 1e-3


def test_dirichlet_draws_stay_positive_when_every_gamma_draw_would_underflow():
    random = np.random.default_rng(0)
    draws = np.array([draw_dirichlet(np.array([1e-15, 1e-9, 3e-9], np.float32), random) for _ in range(2000)])
    assert draws.min() > 0
    np.testing.assert_allclose(draws.mean(axis=0), [0, 0.25, 0.75], atol=0.03)


def test_a_word_outside_the_vocabulary_never_reaches_the_kernel():
    sampler = Sampler(Rank([Documents.from_matrix(np.ones((1, WORDS + 1)))]), TREE, WORDS, settings(), seed=0)
    with pytest.raises(ValueError, match="Word ids must lie in"):
        sampler.sweep(0)
