"""Parents: the groups of leaves on which the hierarchies of many clusterings agree, and how firmly they do."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import squareform

from topictree.models.ntsntm.guide.consensus import Consensus, Labels
from topictree.models.ntsntm.guide.neighbours import Mapper
from topictree.models.ntsntm.guide.sample import Sample, one_hot, sums_by_group
from topictree.models.ntsntm.structure import Floats, directions, silhouette

_CUT_FACTORS = (0.45, 0.6, 0.8, 1, 1.35)
"""Each hierarchy is cut at these multiples of a level's width."""
_USUAL_WIDTH_PULL = 0.3
_USUAL_WIDTH_FACTOR = 1.65


@dataclass(frozen=True)
class Width:
    count: int
    is_exact: bool = False
    """Otherwise it is the most."""


@dataclass(frozen=True)
class _Run:
    overlaps: Floats
    """Leaves × its clusters: the documents in both."""
    cuts: list[list[Labels]]
    """For each of its hierarchies, its clusters' groups at each cut."""


@dataclass(frozen=True)
class Hierarchies:
    runs: list[_Run]
    sizes: Floats
    distances: Floats
    """Between the leaves' profiles."""

    @classmethod
    def of(cls, sample: Sample, consensus: Consensus, widths: Sequence[Width], mapper: Mapper) -> Self:
        """`widths` are those of the middle levels, from the top down."""
        leaves = one_hot(consensus.leaves).T.tocsr()
        usual = [_usual_width(widths, level, leaves.shape[0]) for level in range(len(widths))]
        counts = [max(round(width * factor), 2) for width in usual for factor in _CUT_FACTORS]

        def hierarchies(run: Labels) -> _Run:
            members = one_hot(run).T.tocsr()
            centres = members @ sample.points.numpy() / members.sum(axis=1)[:, None]
            unit = centres / (np.linalg.norm(centres, axis=1, keepdims=True) + 1e-12)
            views = (_profile_directions(sample, run), centres, unit)
            return _Run((leaves @ members.T).toarray(), [_ward_cuts(view, counts) for view in views])

        profiles = _profile_directions(sample, consensus.leaves)
        return cls(list(mapper(hierarchies, consensus.runs)), leaves.sum(axis=1), 1 - profiles @ profiles.T)

    def ancestors(self, widths: Sequence[Width]) -> list[Labels]:
        """Each leaf's group on each middle level, top down. A level that would have no use is left out."""
        agreement, lineage = self._agreement(), [np.arange(len(self.sizes))]
        for level in reversed(range(len(widths))):
            width, below = widths[level], one_hot(lineage[0]).toarray() * self.sizes[:, None]
            sizes, shares = below.sum(axis=0), below / below.sum(axis=0)
            least = max(2 ** (level + 1), needed_below(widths[:level]))
            counts = [min(width.count, len(sizes))] if width.is_exact else _free_counts(least, width, len(sizes))
            if not counts:
                continue
            # Weights between those of equal leaves and equal documents keep one branch from taking half the corpus.
            ward = _Ward(shares.T @ agreement @ shares, np.sqrt(sizes))
            usual = _usual_width(widths, level, len(self.sizes))
            lineage.insert(
                0, max((ward.groups(count)[lineage[0]] for count in counts), key=lambda one: self._merit(one, usual))
            )
        return lineage[:-1]

    def stabilities(self, groups: Labels, are_leaves: bool) -> Floats:
        """For each group of leaves, the mean over the runs of its Jaccard index with the most similar group there."""
        members, found = one_hot(groups).T, []
        for run in self.runs:
            overlaps = members @ run.overlaps
            for cuts in [[np.arange(overlaps.shape[1])]] if are_leaves else run.cuts:
                found.append(np.max([_best_jaccard(_joined(overlaps, cut)) for cut in cuts], axis=0))
        return np.asarray(np.mean(found, axis=0))

    def _agreement(self) -> Floats:
        """Leaves × leaves: how often their documents fall in one group, as a cosine."""
        together = np.zeros((len(self.sizes),) * 2)
        for run in self.runs:
            if cuts := [cut for own in run.cuts for cut in own]:
                groups = np.hstack([_joined(run.overlaps, cut) for cut in cuts])
                together += groups @ groups.T
        lengths = np.sqrt(np.diag(together)) + 1e-12
        return np.asarray(together / lengths / lengths[:, None])

    def _merit(self, groups: Labels, usual: float) -> float:
        """Real corpora score nearly alike at every width, so this leans towards an even fan-out."""
        return silhouette(self.distances, groups) - _USUAL_WIDTH_PULL * abs(math.log((groups.max() + 1) / usual))


class _Ward:
    """Ward's clustering of weighted points, from their inner products, by the update of Lance and Williams (1967)."""

    def __init__(self, products: Floats, weights: Floats) -> None:
        self._squares = np.diag(products)[:, None] + np.diag(products) - 2 * products
        costs, weights = self._squares * weights[:, None] * weights / (weights[:, None] + weights), weights.copy()
        np.fill_diagonal(costs, np.inf)
        self._cuts = [np.arange(len(weights))]
        for _ in range(len(weights) - 1):
            one, other = divmod(int(costs.argmin()), len(weights))
            joined = (weights[one] + weights) * costs[one] + (weights[other] + weights) * costs[other]
            costs[one] = costs[:, one] = (joined - weights * costs[one, other]) / (
                weights[[one, other]].sum() + weights
            )
            costs[other] = costs[:, other] = costs[one, one] = np.inf
            weights[one] += weights[other]
            self._cuts.insert(0, np.where(self._cuts[0] == other, one, self._cuts[0]))

    def groups(self, count: int) -> Labels:
        """Where there are points enough, one that would be alone joins the nearest group."""
        for cut in self._cuts[count - 1 :]:
            members = one_hot(cut).toarray()
            members = members[:, members.sum(axis=0) > 1]
            if members.shape[1] == count:
                nearest = (self._squares @ members / members.sum(axis=0)).argmin(axis=1)
                return np.asarray(np.where(members.any(axis=1), members.argmax(axis=1), nearest))
        groups: Labels = np.unique(self._cuts[count - 1], return_inverse=True)[1]
        for alone in np.flatnonzero(np.bincount(groups)[groups] == 1):  # it draws the nearest that can be spared
            if (is_spare := np.bincount(groups)[groups] > 2).any():
                groups[np.where(is_spare, self._squares[alone], np.inf).argmin()] = groups[alone]
        return groups


def needed_below(widths: Sequence[Width]) -> int:
    """How many nodes the next level must have for the exact widths above it to be met with no only child."""
    return max([1, *(width.count * 2**up for up, width in enumerate(reversed(widths), 1) if width.is_exact)])


def _free_counts(least: int, width: Width, below: int) -> list[int]:
    if below < 2 * least and below <= width.count:
        return []
    most = min(width.count, below // 2)
    return list(range(min(least, most), most + 1))


def _usual_width(widths: Sequence[Width], level: int, leaves: int) -> float:
    usual = _USUAL_WIDTH_FACTOR * leaves ** ((level + 1) / (len(widths) + 1))
    return widths[level].count if widths[level].is_exact else min(usual, widths[level].count)


def _profile_directions(sample: Sample, groups: Labels) -> Floats:
    totals = sums_by_group(sample.presence, groups)
    return directions(totals / totals.sum(axis=1, keepdims=True))


def _ward_cuts(points: NDArray[np.floating], counts: list[int]) -> list[Labels]:
    if len(points) < 2:
        return [np.zeros(1, np.int64) for _ in counts]
    products = points @ points.T
    squares = np.diag(products)[:, None] + np.diag(products) - 2 * products
    merges = linkage(np.sqrt(squareform(squares, checks=False).clip(0)), "ward")
    # What scipy's `fcluster` gives, whose checks of its input take ten times as long.
    above, heights = np.arange(2 * len(points) - 1), np.append(-np.inf, merges[:, 2])
    above[merges[:, :2].astype(np.int64)] = above[len(points) :, None].copy()
    cuts = []
    for count in counts:
        is_joined = heights[above - len(points) + 1] <= heights[max(len(points) - count, 0)]
        tops = np.where(is_joined, above, np.arange(len(above)))
        for _ in range(len(points).bit_length()):
            tops = tops[tops]
        cuts.append(np.unique(tops[: len(points)], return_inverse=True)[1])
    return cuts


def _joined(columns: Floats, groups: Labels) -> Floats:
    return np.asarray(columns @ (groups[:, None] == np.arange(groups.max() + 1)), columns.dtype)


def _best_jaccard(overlaps: Floats) -> Floats:
    return np.asarray((overlaps / (overlaps.sum(axis=1)[:, None] + overlaps.sum(axis=0) - overlaps)).max(axis=1))
