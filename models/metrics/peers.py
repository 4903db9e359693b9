"""The fits that documents of each length usually have, estimated from a few of them or from many."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

WORST_FIT = -1000.0
"""Of a document with no known word."""
_PEERS = 400
_NEIGHBOURS = (40, 200)
_STEP = float(np.log(1.2))
"""Lengths this close are alike."""
_LEAST_SPREAD = 0.01
"""Added to the variance of log lengths, since nearly equal ones say nothing of a trend."""
_ROUNDING = 1e-6
"""Fits this close are equal, so that copies of a text tie on any processor."""

Floats = NDArray[np.float64]
Longs = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Peers:
    lengths: Longs
    """In tokens, ascending."""
    fits: Floats

    @classmethod
    def like(cls, lengths: Longs, fits: Floats, for_others: bool = True) -> Self:
        """For a ladder of lengths, evenly spaced quantiles of the fits of the nearest of these documents.

        Other documents stray further from an estimate than do those from which it was made.
        """
        ordered = np.sort(lengths)
        _, firsts = np.unique(np.log(ordered) // _STEP, return_index=True)
        rungs = np.union1d(ordered[firsts], np.quantile(ordered, np.linspace(0, 1, _NEIGHBOURS[0]), method="nearest"))
        # A length between two rungs is compared with half of each, so each half spans all the quantiles.
        shares = (np.r_[0:_PEERS:2, 1:_PEERS:2] + 0.5) / _PEERS
        nearest = (_as_if_of_length(rung, lengths, fits, for_others) for rung in rungs.tolist())
        found = [_quantiles(own, shares, for_others) for own in nearest]
        return cls(rungs.repeat(_PEERS), np.concatenate(found))

    def with_shorter(self, others: "Peers", below: float) -> "Peers":
        """Those others take over the lengths below that."""
        theirs, ours = others.lengths < below, self.lengths >= below
        return Peers(
            np.append(others.lengths[theirs], self.lengths[ours]), np.append(others.fits[theirs], self.fits[ours])
        )

    def novelties(self, lengths: Longs, fits: Floats) -> Floats:
        """For each document, the share of those nearest to it in length that fit better. Short ones vary more."""
        peers, novelties = min(_PEERS, len(self.lengths)), np.empty(len(fits))
        starts, ends = (np.searchsorted(self.lengths, lengths, side) for side in ("left", "right"))
        firsts = ((starts + ends - peers) // 2).clip(0, len(self.lengths) - peers)
        windows = np.minimum(firsts, starts) << 32 | np.maximum(firsts + peers, ends)
        for window in np.unique(windows).tolist():
            ranked, rows = np.sort(self.fits[slice(*divmod(window, 2**32))]), np.flatnonzero(windows == window)
            below = sum(np.searchsorted(ranked, fits[rows] + margin) for margin in (-_ROUNDING, _ROUNDING)) / 2
            novelties[rows] = 1 - below / len(ranked)
        return novelties


def _as_if_of_length(length: int, lengths: Longs, fits: Floats, for_others: bool) -> Floats:
    """The fits of the nearest documents, without the trends in their mean and their spread, as they may not be near."""
    offsets = np.log(lengths / length)
    reaches = np.sort(np.abs(offsets))[np.minimum(_NEIGHBOURS, len(offsets)) - 1]
    is_near = np.abs(offsets) <= np.clip(_STEP, *reaches)
    offsets, fits = offsets[is_near], fits[is_near]
    if (is_real := fits > WORST_FIT).any():
        real, offsets = fits[is_real], offsets[is_real]
        real -= offsets * _slope(offsets, real)
        gaps = real - real.mean()
        # Chance alone makes the spread fall with the root of the length, and nothing makes it fall faster.
        narrowing = np.clip(_slope(offsets, np.abs(gaps)) / (np.abs(gaps).mean() + _ROUNDING), -0.5, 0)
        narrowing *= len(real) / (len(real) + _NEIGHBOURS[0])  # a few documents say little of it
        # A fitted line is nearer to its own points than to further ones, and least sure at its ends.
        doubt = np.sqrt(1 + for_others * (offsets**2).mean() / (offsets.var() + _LEAST_SPREAD) / len(real))
        fits[is_real] = real.mean() + gaps * np.exp(-narrowing * offsets) * doubt
    return np.asarray(fits)


def _slope(offsets: Floats, values: Floats) -> float:
    return float(((offsets - offsets.mean()) * values).mean() / (offsets.var() + _LEAST_SPREAD))


def _quantiles(fits: Floats, shares: Floats, for_others: bool) -> Floats:
    """A further document falls below the k-th of n with a chance of k / (n + 1). Below them all, the tail decays."""
    real = np.sort(fits[fits > WORST_FIT])
    if not len(real):
        return np.full(len(shares), WORST_FIT)
    shares = 1 - (1 - shares) * len(fits) / len(real)
    ranks = shares * len(real) + (shares if for_others else 0.5)
    lowest = real[: max(len(real) // 4, 2) + 1]
    decay = (lowest[-1] - lowest).sum() / max(len(lowest) - 1, 1)
    found = np.interp(ranks, np.arange(1, len(real) + 1), real) + decay * np.log(ranks.clip(1e-9, 1))
    return np.where(shares > 0, found, WORST_FIT)
