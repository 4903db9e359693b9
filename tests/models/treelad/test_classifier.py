"""The classifier against scikit-learn, and what its features may know."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.svm import LinearSVC

from tests.models.treelad.planted import LABEL_COUNT, VOCABULARY_SIZE, plant, train
from tests.models.treelad.test_training import OnDisk, assert_same, truth
from topictree.errors import InputError
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Rank
from topictree.models.treelad.classifier.examples import Examples
from topictree.models.treelad.classifier.model import features
from topictree.models.treelad.classifier.solver import solve
from topictree.models.treelad.classifier.training import inverse_document_frequencies, with_at_most
from topictree.models.treelad.model import FittedTreeLAD
from topictree.models.treelad.settings import Schedule, TreeLADSettings


@pytest.fixture(scope="module")
def model():
    return train(Rank([plant(600).documents()], [plant(200, seed=1).documents()]), classifier=True, sweeps=20)[0]


def test_word_features_are_scikit_learns_sublinear_tf_idf():
    counts = plant(50).counts
    documents = Documents.from_matrix(counts)
    idf = inverse_document_frequencies(Rank(list(documents.in_blocks(20))), VOCABULARY_SIZE)
    found = features(documents, np.ones((50, 1), np.float32), idf).toarray()[:, :VOCABULARY_SIZE]
    np.testing.assert_allclose(found, TfidfTransformer(sublinear_tf=True).fit_transform(counts).toarray(), rtol=1e-5)


@pytest.mark.parametrize(("spacing", "tolerance"), [(1, 1e-4), (150, 0.05)], ids=["one window", "three windows"])
def test_solver_finds_liblinears_coefficients(spacing, tolerance):
    """Examples are shuffled only within a window, which slows the last digits when windows are as small as here."""
    random = np.random.default_rng(0)
    matrix = (random.random((300, 20)) * (random.random((300, 20)) < 0.3)).astype(np.float32)
    matrix[:, -1] = 1
    is_true = matrix @ random.normal(size=(20, 40)) + random.normal(size=(300, 40)) > 1
    is_true[:2] = [[True], [False]]
    documents = Documents.from_matrix(np.ones((300, 1)), [np.flatnonzero(row).tolist() for row in is_true])
    rank = Rank([], state=OnDisk())
    examples = Examples(rank, 20, 40)
    examples.add(replace(documents, positions=documents.positions * spacing), csr_array(matrix))
    found = solve(rank, examples, np.ones(40, np.float32), 0.7, 200, 0, lambda done: None)
    peer = LinearSVC(C=0.7, fit_intercept=False, dual=False, tol=1e-8)
    np.testing.assert_allclose(found.T, [peer.fit(matrix, column).coef_[0] for column in is_true.T], atol=tolerance)


def test_training_features_do_not_give_away_labels_that_words_cannot_predict(monkeypatch):
    """Labels are coin tosses and words are rare, so that the final topics know each document by heart."""
    random = np.random.default_rng(0)
    words, size = 20_000, 1000
    coins = random.integers(2, size=size)
    cells = (np.repeat(np.arange(size), 30), random.integers(words, size=30 * size))
    documents = Documents.from_matrix(csr_array((np.ones(30 * size), cells), (size, words)), coins[:, None].tolist())
    seen = []
    add = Examples.add
    monkeypatch.setattr(Examples, "add", lambda self, *example: (seen.append(example), add(self, *example)))
    model, _ = train(Rank([documents]), 2, words, sweeps=24, classifier=True)
    heads = model.tree.label_nodes[1]
    assert roc_auc_score(coins, model.label_weights(documents)[:, heads]) > 0.9

    positions = np.concatenate([block.positions for block, _ in seen])
    weights = np.concatenate([rows[:, [words + heads]].toarray() for _, rows in seen])
    assert sorted(positions) == list(range(size))
    assert roc_auc_score(coins[positions], weights) == pytest.approx(0.5, abs=0.06)


def test_classifier_labels_unseen_documents_and_leaves_the_topics_as_they_are(model):
    unseen = plant(200, seed=2)
    placement = model.place(Documents.from_matrix(unseen.counts))
    assert f1_score(truth(unseen), placement.label_scores > placement.label_threshold, average="micro") > 0.98
    plain, _ = train(Rank([plant(600).documents()], [plant(200, seed=1).documents()]), sweeps=20)
    assert_same(plain, model)
    np.testing.assert_array_equal(
        placement.without_classifier.label_scores, plain.place(unseen.documents()).label_scores
    )


def test_a_large_corpus_lends_the_classifier_a_sample_whatever_its_blocks():
    documents = plant(600).documents()
    whole, divided = (
        train(Rank(blocks), classifier=True, sampler="exact", sweeps=4, classifier_documents=200)[0].classifier
        for blocks in ([documents], list(documents.in_blocks(70)))
    )
    np.testing.assert_array_equal(whole.coefficients, divided.coefficients)
    sample = documents.sampled(1 / 3)
    assert len(sample) == pytest.approx(200, abs=3)
    np.testing.assert_array_equal(whole.idf, inverse_document_frequencies(Rank([sample]), VOCABULARY_SIZE))


def test_the_sample_keeps_about_ten_documents_of_every_label():
    labels = [[0]] * 4000 + [[0, 1]] * 100 + [[2]] * 3 + [[3]]
    rank = Rank([Documents.from_matrix(np.ones((len(labels), 1)), labels)])
    kept = np.bincount(with_at_most(rank, 41, len(labels), 4).training[0].label_ids)
    assert kept[:2] == pytest.approx([50, 10], abs=2)
    assert kept[2:].tolist() == [3, 1]


def test_threshold_follows_the_validation_documents(model):
    validation = plant(200, seed=1)
    validation.labels = [own[:1] for own in validation.labels]
    stricter, _ = train(Rank([plant(600).documents()], [validation.documents()]), classifier=True, sweeps=20)
    scores = stricter.place(validation.documents()).label_scores
    best = max(f1_score(truth(validation), scores > cut, average="micro") for cut in np.linspace(0, 0.97, 40))
    assert f1_score(truth(validation), scores > stricter.classifier.threshold, average="micro") > best - 0.005
    assert stricter.classifier.threshold > model.classifier.threshold


def test_scores_are_the_same_alone_in_a_batch_and_after_reloading(model):
    documents = Documents.from_matrix(np.vstack([plant(99, seed=2).counts, np.zeros(VOCABULARY_SIZE)]))
    batch = model.place(documents)
    reloaded = FittedTreeLAD.from_arrays(safetensors.numpy.load(safetensors.numpy.save(model.to_arrays())))
    for row in range(100):
        alone = reloaded.place(documents.take(np.array([row])))
        np.testing.assert_array_equal(alone.label_scores[0], batch.label_scores[row])
        assert alone.label_threshold == batch.label_threshold
    assert model.place(documents.take(np.arange(0))).label_scores.shape == (0, LABEL_COUNT)


def test_blocks_and_storage_do_not_change_the_classifier_and_progress_ends_whole():
    documents, reports = plant(90).documents(), []
    rank = Rank(list(documents.in_blocks(7)), state=OnDisk(), report=lambda *figures: reports.append(figures))
    assert_same(train(rank, classifier=True, sweeps=3)[0], train(Rank([documents]), classifier=True, sweeps=3)[0])
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1]
    assert all(key.startswith("assignments") for key in rank.state)


def test_a_model_stored_without_a_classifier_places_documents_as_it_always_did():
    arrays = {
        "parents": np.array([-1, 0, 1]),
        "label_nodes": np.array([2, -1, 1]),
        "word_probabilities": np.array([[0.5, 0.3, 0.2], [0.1, 0.8, 0.1], [0.1, 0.2, 0.7]], np.float32),
        "initial_weights": np.array([0.5, 0.3, 0.2], np.float32),
        "child_concentration": np.array(0.01),
        "stop_probability": np.array(0.5),
        "stop_concentration": np.array(2.0),
        "inference_steps": np.array(5),
        "label_steps": np.array(5),
        "label_threshold": np.array(0.25),
    }
    model = FittedTreeLAD.from_arrays(arrays)
    placement = model.place(Documents.from_matrix([[1, 4, 2]]))
    np.testing.assert_allclose(placement.weights, [[0.35298663, 0.37961462, 0.26739872]], rtol=1e-6)
    np.testing.assert_allclose(placement.label_scores, [[0.26739872, 0.0, 0.49559632]], rtol=1e-6)
    assert (placement.label_threshold, placement.without_classifier) == (0.25, None)
    assert model.to_arrays().keys() == arrays.keys()


def test_a_later_classifier_format_is_refused(model):
    with pytest.raises(InputError, match="Upgrade"):
        FittedTreeLAD.from_arrays(model.to_arrays() | {"classifier.format": np.array(2)})


def test_unset_rounds_fall_as_the_corpus_grows():
    rounds = [Schedule.of(TreeLADSettings(), documents) for documents in (1, 100_000, 400_000, 10**8)]
    assert [schedule.sweeps for schedule in rounds] == [50, 50, 25, 15]
    assert rounds[0].passes > rounds[2].passes >= rounds[3].passes > 1
    assert Schedule.of(TreeLADSettings(sweeps=70, classifier_passes=2), 10**8) == Schedule(70, 35, 2)
