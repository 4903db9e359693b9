"""The guide's tree: what the sample suggests, around the nodes that the user or an earlier model has given."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from topictree.models.ntsntm.guide.consensus import Consensus, Labels
from topictree.models.ntsntm.guide.grouping import Hierarchies, Width, needed_below
from topictree.models.ntsntm.guide.neighbours import Mapper
from topictree.models.ntsntm.guide.sample import Sample
from topictree.models.ntsntm.structure import directions
from topictree.models.tree.division import evidence

_NEW_BELOW = 0.6
"""A found leaf is new if it resembles the old ones less than this share of how well those are usually found again."""
_LEAST_DOCUMENTS_FOR_A_LEAF = 8


@dataclass
class Branch:
    children: list["Branch"] = field(default_factory=list)
    totals: NDArray[np.float32] | None = None
    """For a leaf, the sum of its documents' words."""
    stability: float = 1.0
    name: str | None = None

    def leaves(self) -> Iterator["Branch"]:
        for child in self.children:
            yield from child.leaves() if child.children else [child]


@dataclass(frozen=True)
class Seed:
    """A node that the tree must have."""

    name: str
    word_ids: list[int]
    children: list["Seed"]

    def all_word_ids(self) -> list[int]:
        return sorted({*self.word_ids, *(word for child in self.children for word in child.all_word_ids())})


@dataclass(frozen=True)
class Grower:
    rng: np.random.Generator
    mapper: Mapper

    def branches(self, sample: Sample, widths: Sequence[Width], seeds: Sequence[Seed] = ()) -> list[Branch]:
        """A node's children, for its documents and the widths of the levels below it."""
        owners, branches = _owners(sample, seeds), []
        for number, seed in enumerate(seeds):
            own = sample.take(np.flatnonzero(owners == number))
            branches.append(self._seeded(own, _share_of(widths[1:], len(own) / len(sample)), seed))
        rest = np.flatnonzero(owners < 0)
        if seeds:
            widths = _left_of(widths, branches, len(rest) / len(sample))
            if len(rest) < _LEAST_DOCUMENTS_FOR_A_LEAF or widths[0].count < 1:
                return branches
        return branches + self._found(sample.take(rest), widths)

    def _seeded(self, sample: Sample, widths: Sequence[Width], seed: Seed) -> Branch:
        children = self.branches(sample, widths, seed.children) if widths else []
        if len(children) > 1 or seed.children:
            return Branch(children, name=seed.name)
        if children and children[0].children:
            return Branch(children[0].children, name=seed.name)
        return Branch([], sample.presence.sum(axis=0), name=seed.name)

    def _found(self, sample: Sample, widths: Sequence[Width]) -> list[Branch]:
        *middle, last = widths
        consensus = Consensus.of(
            sample, last.count if last.is_exact else needed_below(middle), last.count, self.rng, self.mapper
        )
        hierarchies, totals = (
            Hierarchies.of(sample, consensus, middle, self.mapper),
            sample.totals(consensus.membership()),
        )
        below: Labels = np.arange(len(totals))
        branches = [
            Branch([], *leaf) for leaf in zip(totals, hierarchies.stabilities(below, True).tolist(), strict=True)
        ]
        for groups in reversed(hierarchies.ancestors(middle)):
            stabilities = hierarchies.stabilities(groups, False).tolist()
            families = [
                [branches[child] for child in np.unique(below[groups == group])] for group in range(len(stabilities))
            ]
            pairs = zip(families, stabilities, strict=True)
            branches, below = [Branch(family, None, own) if family[1:] else family[0] for family, own in pairs], groups
        return branches


def with_newcomers(old: Branch, found: Branch, sample: Sample, room: int) -> Branch:
    """The `old` tree, whose leaves' totals are only their profiles, with the `found` leaves that are unlike them all.

    A newcomer joins the parent of the most similar old leaf. The old leaves then take the other documents' words.
    """
    olds, fresh = list(old.leaves()), list(found.leaves())
    old_profiles, fresh_totals = (np.stack([leaf.totals for leaf in leaves]) for leaves in (olds, fresh))  # type: ignore[misc]
    points = directions(np.vstack([old_profiles, fresh_totals / fresh_totals.sum(axis=1, keepdims=True)]))
    likeness = points[len(olds) :] @ points[: len(olds)].T
    unlike = np.argsort(likeness.max(axis=1), kind="stable")[: max(room, 0)]
    newcomers = [row for row in unlike if likeness[row].max() < _NEW_BELOW * np.median(likeness.max(axis=0))]

    profiles = np.vstack([old_profiles, fresh_totals[newcomers] / fresh_totals[newcomers].sum(axis=1, keepdims=True)])
    known = old_profiles.any(axis=0)
    scores = evidence(profiles.T, sample.presence.sum(axis=0))
    scores[~known, : len(olds)] = 0  # the old leaves have no opinion of a word that they never met
    nearest = (sample.presence @ scores).argmax(axis=1)
    totals = sample.totals(np.eye(len(profiles), dtype=np.float32)[nearest])
    for row, leaf in enumerate(olds):
        leaf.totals = totals[row] + old_profiles[row] * np.median(totals.sum(axis=1)) / 10
    parents = {id(child): branch for branch in _inner(old) for child in branch.children}
    for row in newcomers:
        parents[id(olds[likeness[row].argmax()])].children.append(replace(fresh[row], name=None))
    return old


def _inner(branch: Branch) -> Iterator[Branch]:
    yield branch
    for child in branch.children:
        yield from _inner(child)


def _owners(sample: Sample, seeds: Sequence[Seed]) -> Labels:
    """Each document's seed, or -1. A seed's documents are those that lie among the ones with its words."""
    if not seeds:
        return np.full(len(sample), -1)
    claims = np.stack([_closeness(sample, seed.all_word_ids()) for seed in seeds], axis=1)
    owners = np.where(claims.max(axis=1) >= 1, claims.argmax(axis=1), -1)
    for number in range(len(seeds)):
        if number not in owners:  # it takes its best document from whoever can spare one
            is_spare = (owners < 0) | (np.bincount(owners + 1)[owners + 1] > 1)
            owners[np.where(is_spare, claims[:, number], -np.inf).argmax()] = number
    return owners


def _closeness(sample: Sample, word_ids: list[int]) -> NDArray[np.float32]:
    """At least 1 for a document whose surroundings hold these words half as often as at the theme's heart."""
    hits = sample.presence[:, word_ids].sum(axis=1) / np.sqrt(sample.presence.sum(axis=1))
    if not hits.any():
        return np.zeros(len(sample), np.float32)
    around = sample.around(hits.astype(np.float32))
    heart = np.quantile(around, 0.5, weights=hits**2, method="inverted_cdf")
    return np.asarray(2 * around / heart, np.float32)


def _share_of(widths: Sequence[Width], share: float) -> list[Width]:
    """A small theme is one leaf."""
    return [Width(max(round(width.count * share), 1)) for width in widths]


def _left_of(widths: Sequence[Width], branches: list[Branch], share: float) -> list[Width]:
    """For the documents that no seed has taken."""
    taken = [len(branches), *[0] * (len(widths) - 1)]
    taken[-1] = sum(1 for _ in Branch(branches).leaves())
    counts = [
        width.count - used if width.is_exact else max(min(width.count - used, round(width.count * share)), 1)
        for width, used in zip(widths, taken, strict=True)
    ]
    least = counts[0] if widths[0].is_exact else min(counts[0], 1)
    return [replace(width, count=max(count, least)) for width, count in zip(widths, counts, strict=True)]
