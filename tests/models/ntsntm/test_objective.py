import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine
from scipy.special import expit

from tests.models.ntsntm import dense
from tests.models.ntsntm.helpers import WORDS, batch_of, jittered_network, noise_for, random_counts, small
from topictree.models.core.association import Association
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Alone
from topictree.models.ntsntm.objective import TopWords
from topictree.models.ntsntm.step import Adam, Learner
from topictree.models.ntsntm.word_ranges import WordRanges


def association_of(counts):
    return Association.count(Documents.from_matrix(counts), counts.shape[1], Alone())


@pytest.mark.parametrize("max_widths", [[7], [3, 7], [2, 3, 4, 7]])
@pytest.mark.parametrize(("stick_kl", "tolerance"), [("sampled", 1e-9), ("series", 3e-4)])
def test_sparse_loss_and_gradients_equal_the_dense_transcription(max_widths, stick_kl, tolerance):
    settings = small(preset="paper", depth=len(max_widths) + 1, max_widths=max_widths, stick_kl=stick_kl)
    counts = random_counts(12)
    counts[3], counts[:, 5] = 0, 0
    network, batch = jittered_network(settings, torch.float64), batch_of(counts)
    noise = noise_for(network, batch)
    gradients, terms = Learner(network, settings, Alone(), 10.0, None).gradient(batch, noise, annealing=0.6)

    for weight in network.weights.values():
        weight.requires_grad_()
    likelihood, divergence = dense.bound(
        network.weights, torch.tensor(counts).double(), noise.uniform, noise.normal, 20, 0.6, stick_kl == "series"
    )
    assert terms[:2].tolist() == pytest.approx([likelihood.item(), divergence.item()], rel=tolerance)
    expected = torch.autograd.grad((0.6 * divergence - likelihood) / 10, list(network.weights.values()))
    for name, wanted in zip(network.weights, expected, strict=True):
        assert wanted.norm() > 0 or name == "links.1", name  # a single root leaves nothing to choose
        assert (gradients[name] - wanted).norm() <= tolerance * wanted.norm() + 1e-12, name


def test_the_fused_softmax_has_the_gradient_of_its_finite_differences():
    generator = torch.Generator().manual_seed(0)
    shapes = ((3, 4), (6, 4), (6,))
    topics, words, bias = (torch.randn(shape, generator=generator).double().requires_grad_() for shape in shapes)

    def phi(*weights):
        return WordRanges(Alone()).word_probabilities(*weights, 6)

    torch.testing.assert_close(phi(topics, words, bias + 1000), (words @ topics.T + bias[:, None]).softmax(0))
    assert torch.autograd.gradcheck(phi, (topics, words, bias))


def test_adam_takes_the_steps_of_torchs_optimiser():
    ours, theirs = (torch.linspace(-1, 1, 5).requires_grad_() for _ in range(2))
    adam, peer = Adam({"weight": ours}, epsilon=1e-3), torch.optim.Adam([theirs], lr=0.1, eps=1e-3)
    for step in range(4):
        theirs.grad = torch.arange(5.0).add(step).sin()
        adam.step({"weight": theirs.grad}, 0.1, torch.tensor(False))
        peer.step()
    torch.testing.assert_close(ours, theirs)


def test_top_word_penalty_equals_plain_loops():
    settings = small(coherence_weight=0.5, overlap_weight=0.2)
    association = association_of(random_counts(200))
    strength = np.zeros((WORDS, WORDS))
    np.put_along_axis(strength, association.partners.numpy(), association.strengths.numpy(), axis=1)
    logits, parents = torch.randn(4, WORDS, generator=torch.Generator().manual_seed(0)), [-1, 0, 1, 1]

    ranked = -np.sort(-logits.numpy())
    tops = expit((logits.numpy() - ranked[:, 5:14].mean(axis=1, keepdims=True)) / 0.3) * (
        logits.numpy() >= ranked[:, [29]]
    )
    edges = [(tops[child], tops[parent]) for child, parent in enumerate(parents) if parent >= 0]
    coherence = np.mean([q @ strength @ q / q.sum() ** 2 for q in tops])
    coherence += 0.7 * np.mean([q @ strength @ p / q.sum() / p.sum() for q, p in edges])
    overlap = sum(1 - cosine(tops[i], tops[j]) for i in range(4) for j in range(4) if i != j) / 4
    overlap += 7 * np.mean([1 - cosine(q, p) for q, p in edges])

    phi = logits.softmax(1).T
    penalty = TopWords(phi, torch.tensor(parents), association).penalty(phi, settings)
    assert penalty.item() == pytest.approx(0.2 * overlap - 0.5 * coherence, rel=1e-5)


@pytest.mark.parametrize("preset", ["default", "paper"])
@pytest.mark.parametrize("shape_bias", [-1e4, 0, 1e4])
def test_steps_are_finite_for_extreme_documents_and_posteriors(preset, shape_bias):
    counts = np.zeros((3, WORDS), int)
    counts[0, 0], counts[1, 1], counts[2] = 1, 100_000, 2500
    settings, batch = small(preset=preset), batch_of(counts)
    for other_bias in (-1e4, 1e4):
        network = jittered_network(settings)
        network.weights["stick_a.bias"] += shape_bias
        network.weights["stick_b.bias"] += other_bias
        learner = Learner(network, settings, Alone(), 1000.0, association_of(random_counts(50)))
        likelihood, _, skipped = learner.step(batch, noise_for(network, batch, settings.word_dropout))
        assert skipped == 0
        assert likelihood < 0


def test_a_step_that_is_not_finite_changes_neither_weights_nor_adam():
    settings, batch = small(), batch_of(random_counts(8))
    disturbed, undisturbed = (Learner(jittered_network(settings), settings, Alone(), 100.0, None) for _ in range(2))
    good, bad = noise_for(disturbed.network, batch), noise_for(disturbed.network, batch)
    bad.normal[0, 0] = torch.nan

    assert [disturbed.step(batch, noise)[2].item() for noise in (bad, good, bad, good)] == [1, 0, 1, 0]
    undisturbed.step(batch, good)
    undisturbed.step(batch, good)
    torch.testing.assert_close(disturbed.network.weights, undisturbed.network.weights, rtol=0, atol=0)
    assert not torch.equal(
        disturbed.network.weights["word_vectors"], jittered_network(settings).weights["word_vectors"]
    )
