import numpy as np
import pytest

from topictree.models.metrics.peers import WORST_FIT, Peers


def drawn(rng, count):
    """Longer documents fit worse and vary less."""
    lengths = np.exp(rng.uniform(3, 8, count)).astype(np.int64)
    return lengths, -np.log(lengths) - rng.gumbel(size=count) * (0.3 + 1 / np.sqrt(lengths))


@pytest.mark.parametrize(("known", "trials", "tolerance"), [(10, 200, 0.05), (30, 100, 0.03), (3000, 2, 0.015)])
def test_one_in_twenty_further_documents_of_any_length_is_beyond_the_line(known, trials, tolerance):
    rng = np.random.default_rng(0)
    lengths, fits = drawn(rng, 4000)
    flagged = np.mean([Peers.like(*drawn(rng, known)).novelties(lengths, fits) > 0.95 for _ in range(trials)], axis=0)
    thirds = [flagged[rows].mean() for rows in np.array_split(np.argsort(lengths), 3)]
    assert thirds == pytest.approx([0.05] * 3, abs=tolerance)


def test_copies_of_a_few_texts_are_no_outliers():
    lengths, fits = np.array([20, 21, 22, 24]), np.array([-5.0, -9.0, -4.0, -6.0])
    for copies in (8, 150):
        assert Peers.like(lengths.repeat(copies), fits.repeat(copies)).novelties(lengths, fits + 1e-9).max() < 0.9


def test_documents_without_a_known_word_count_as_the_worst_and_move_no_other():
    fits = np.r_[[WORST_FIT] * 200, np.linspace(-9, -1, 800)]
    found = Peers.like(np.full(1000, 7), fits).novelties(np.full(3, 7), np.array([-20.0, -5.0, 0.0]))
    assert found == pytest.approx([0.8, 0.4, 0], abs=0.005)
