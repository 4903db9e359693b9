"""Label metrics against scikit-learn."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, label_ranking_average_precision_score

from topictree.models.documents import Documents
from topictree.models.label_metrics import LabelTally
from topictree.models.ranking import best_first


def reference_scores(truth, scores, threshold, max_labels):
    order = np.argsort(-scores, axis=1, kind="stable")
    cut = scores.copy()
    np.put_along_axis(cut, order[:, max_labels:], -1e9, axis=1)
    right = np.take_along_axis(truth, order[:, :max_labels], axis=1)
    return {
        "lrap": label_ranking_average_precision_score(truth, cut),
        "precision_at_1": right[:, 0].mean(),
        "precision_at_5": right[:, :5].sum(axis=1).mean() / 5,
        "micro_f1": f1_score(truth, cut > threshold, average="micro"),
        "macro_f1": f1_score(truth, cut > threshold, average="macro", zero_division=np.nan),
    }


@pytest.mark.parametrize(("label_count", "max_labels"), [(30, 50), (30, 8), (3, 50), (30, 2)])
@pytest.mark.parametrize("decimals", [0, 1, 6])
def test_sums_over_blocks_equal_scikit_learn(label_count, max_labels, decimals):
    random = np.random.default_rng(0)
    truth = random.random((200, label_count)) < 0.2
    truth[:, 0] |= ~truth[:, :-1].any(axis=1)
    scores = (random.normal(size=truth.shape) + truth).round(decimals).astype(np.float32)
    truth[:, -1], scores[:, -1] = False, -9  # a label that is never true and never predicted
    documents = Documents.from_matrix(np.ones((200, 1)), [np.flatnonzero(row).tolist() for row in truth])
    first, second = (
        LabelTally.count(documents.take(rows), scores[rows], 0.5, max_labels) for rows in np.split(np.arange(200), [70])
    )
    assert (first + second).scores() == pytest.approx(reference_scores(truth, scores, 0.5, max_labels))


@pytest.mark.parametrize("count", [1, 4, 19, 20, 50])
def test_best_first_is_a_stable_sort(count):
    values = np.random.default_rng(0).choice([-2.5, -1e-30, -0.0, 0.0, 1e-40, 0.3, 7, np.inf], (50, 20))
    columns, ranked = best_first(values.astype(np.float32), count)
    np.testing.assert_array_equal(columns, np.argsort(-values, axis=1, kind="stable")[:, :count])
    np.testing.assert_array_equal(ranked, -np.sort(-values.astype(np.float32), axis=1)[:, :count])
