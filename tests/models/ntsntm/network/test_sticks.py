import math

import numpy as np
import pytest
import torch
from scipy import integrate, special, stats

from topictree.models.ntsntm.network.sticks import (
    break_sticks,
    draw_fractions,
    mean_fractions,
    series_log_rest,
    stick_divergence,
)

EXTREMES = torch.logspace(-3, 3, 13)


def tensor(*values):
    return torch.tensor(values, dtype=torch.float64)


def integrated_divergence(a, b, concentration):
    def integrand(v):
        log_density = math.log(a * b) + (a - 1) * math.log(v) + (b - 1) * math.log1p(-(v**a))
        return math.exp(log_density) * (log_density - stats.beta.logpdf(v, 1, concentration))

    return integrate.quad(integrand, 0, 1, points=[0.001, 0.01, 0.1, 0.9], limit=200)[0]


def test_sticks_by_hand():
    v = tensor(0.5, 0.2)
    assert break_sticks(v.log(), (1 - v).log()).tolist() == pytest.approx([0.5, 0.1, 0.4])


def test_a_draw_inverts_the_distribution_function():
    a, b, uniform = tensor(0.3, 2, 7), tensor(5, 0.4, 30), tensor(0.1, 0.5, 0.95)
    log_v, log_rest = draw_fractions(a, b, uniform)
    torch.testing.assert_close((1 - log_v.exp() ** a) ** b, uniform)
    torch.testing.assert_close(log_v.exp() + log_rest.exp(), torch.ones_like(a))


def test_a_fraction_that_rounds_to_one_keeps_its_remainder():
    # With a = 1, 1 - v is exactly u^(1/b).
    _, log_rest = draw_fractions(torch.ones(1), torch.tensor([1e-3]), torch.tensor([0.5]))
    assert log_rest.item() == pytest.approx(1000 * math.log(0.5), rel=1e-5)


@pytest.mark.parametrize(("a", "b"), [(1, 1), (0.5, 3), (4, 0.7), (2, 50)])
def test_the_mean_fraction_equals_the_integral(a, b):
    expected = integrate.quad(lambda v: (1 - v**a) ** b, 0, 1)[0]
    assert mean_fractions(tensor(a), tensor(b))[0].exp().item() == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("concentration", [1, 10, 20])
@pytest.mark.parametrize(("a", "b"), [(1, 20), (0.5, 3), (4, 0.7), (2, 50), (1, 1)])
def test_the_sampled_divergence_averages_to_the_integral(a, b, concentration):
    uniform = (torch.arange(200_000, dtype=torch.float64) + 0.5) / 200_000
    _, log_rest = draw_fractions(tensor(a), tensor(b), uniform)
    divergence = stick_divergence(tensor(a), tensor(b), tensor(concentration), log_rest).mean().item()
    assert divergence == pytest.approx(integrated_divergence(a, b, concentration), abs=1e-3)


@pytest.mark.parametrize(("a", "b"), [(1, 20), (0.5, 10), (2, 50)])
def test_the_series_divergence_is_near_the_integral_when_fractions_are_small(a, b):
    divergence = stick_divergence(tensor(a), tensor(b), tensor(20), series_log_rest(tensor(a), tensor(b))).item()
    assert divergence == pytest.approx(integrated_divergence(a, b, 20), abs=1e-3)


def test_the_tabulated_series_equals_the_written_one():
    a, b = 10 ** np.random.default_rng(0).uniform(-3, 3, (2, 5000))
    written = b * sum(special.beta(m / a, b) / (m + a * b) for m in range(1, 11))
    np.testing.assert_allclose(-series_log_rest(torch.tensor(a), torch.tensor(b)), written, rtol=5e-4, atol=1e-5)


@pytest.mark.parametrize("uniform", [0.01, 0.5, 0.99])
def test_values_and_gradients_are_finite_at_every_extreme(uniform):
    a, b = (grid.clone().requires_grad_() for grid in torch.meshgrid(EXTREMES, EXTREMES, indexing="ij"))
    log_v, log_rest = draw_fractions(a, b, torch.full_like(a, uniform))
    weights, means = break_sticks(log_v, log_rest), break_sticks(*mean_fractions(a, b))
    divergences = [stick_divergence(a, b, torch.tensor(20.0), rest) for rest in (log_rest, series_log_rest(a, b))]
    total = weights.square().sum() + sum(divergence.sum() for divergence in divergences)
    assert all(value.isfinite().all() for value in (total, *torch.autograd.grad(total, (a, b))))
    np.testing.assert_allclose([weights.detach().sum(1), means.detach().sum(1)], 1, rtol=1e-5)
