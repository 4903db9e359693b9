"""The paper's model, transcribed plainly with dense tensors. It shares no code with the product."""

import math

import torch
from torch.nn.functional import softplus


def bound(weights, counts, uniform, normal, concentration, annealing=1.0, series=True):
    """Equation 14's log-likelihood and KL, summed over the rows of `counts`."""

    def linear(name, inputs):
        return inputs @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    hidden = torch.sigmoid(linear("counts", counts))
    a, b = softplus(linear("stick_a", hidden)), softplus(linear("stick_b", hidden))  # (8)
    v = (1 - uniform ** (1 / b)) ** (1 / a)  # (9)
    ones = torch.ones_like(v[:, :1])
    paths = torch.cat([v, ones], 1) * torch.cumprod(torch.cat([ones, 1 - v], 1), 1)  # (10)

    mean, deviation = linear("mean", hidden), torch.exp(linear("log_deviation", hidden))  # (11)
    gaussian = mean + deviation * normal
    levels = torch.softmax(torch.sigmoid(linear("level", torch.sigmoid(linear("level_hidden", gaussian)))), 1)  # (12)

    theta, reach = [], paths
    for level in reversed(range(levels.shape[1])):  # (13)
        theta.insert(0, levels[:, level : level + 1] * reach)
        if level:
            reach = reach @ torch.softmax(weights[f"links.{level}"] / (0.05 / annealing), 1)
    phi = torch.softmax(weights["topic_vectors"] @ weights["word_vectors"].T, 1)
    log_likelihood = (counts * torch.log(torch.cat(theta, 1) @ phi)).sum()

    minus_log_rest = b * sum(beta(m / a, b) / (m + a * b) for m in range(1, 11)) if series else -torch.log(1 - v)
    stick_kl = (
        (a - 1) / a * (-0.5772156649015329 - torch.digamma(b) - 1 / b)
        + torch.log(a * b)
        + math.log(1 / concentration)
        - (b - 1) / b
        + (concentration - 1) * minus_log_rest
    )
    gaussian_kl = 0.5 * (mean**2 + deviation**2 - 1 - torch.log(deviation**2))
    return log_likelihood, stick_kl.sum() + gaussian_kl.sum()


def beta(x, y):
    return torch.exp(torch.lgamma(x) + torch.lgamma(y) - torch.lgamma(x + y))
