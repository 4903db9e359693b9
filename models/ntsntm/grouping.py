"""Group the nodes of one level: the communities of a graph that links each node to those nearest to it."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.core.compiling import compiled
from topictree.models.ntsntm.points import Points, directions, nearest

Groups = NDArray[np.int64]

_NEIGHBOURS = 300
_TEMPERATURE = 0.115
_KINSHIP = 0.13
"""A node counts as this much nearer to itself than two usually are. One with no nearer other keeps its documents."""
_RUNS = 6
_WORDS = 4096
_WORDS_WEIGHT = 0.4


@dataclass(frozen=True)
class Limits:
    least: int
    most: int
    """Groups, as is `least`."""
    members: int
    """The most in one group, unless `most` leaves no choice."""
    allows_lone: bool = True


def group(centres: Points, sizes: NDArray[np.float64], resolution: float, limits: Limits, seed: int) -> Groups:
    """Each node's group. Within the limits, a node that is like no other stays alone."""
    graph, rng = _graph(centres, sizes), np.random.default_rng(seed)
    while True:
        runs = [_louvain(graph, resolution, limits.members, rng) for _ in range(_RUNS)]
        groups = max(runs, key=lambda run: _modularity(graph, run, resolution))
        if groups.max() + 1 >= min(limits.least, len(centres)):
            break
        resolution *= 1.25
    groups = _merged(graph, groups, limits)
    return groups if limits.allows_lone else _paired(centres, groups)


def descriptions(centres: Points, counts: csr_array) -> Points:
    """Points for grouping leaves, from their vectors and from their counts of the commonest words.

    Training pushes apart all themes that it can tell apart. Where it always can, only words show which are akin.
    """
    common = counts[:, np.argsort(-counts.sum(axis=0), kind="stable")[:_WORDS]].toarray()
    roots = np.sqrt(common / (counts.sum(axis=1)[:, None] + 1e-30))  # Hellinger's distance
    by_words = directions(roots - roots.mean(axis=0))
    by_words = np.pad(by_words, [(0, 0), (0, _WORDS - by_words.shape[1])])
    return directions(np.hstack([math.sqrt(_WORDS_WEIGHT) * by_words, math.sqrt(1 - _WORDS_WEIGHT) * centres]))


def members_of(groups: Groups) -> csr_array:
    """Groups × nodes."""
    return csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))


def _graph(centres: Points, sizes: NDArray[np.float64]) -> csr_array:
    """Each node shares its documents out among the others, by their nearness and their size. The links sum to 1."""
    sizes = np.maximum(sizes, 1)
    found, scores = nearest(centres, centres, _TEMPERATURE * np.log(sizes), _NEIGHBOURS)
    rows = np.broadcast_to(np.arange(len(centres))[:, None], found.shape)
    usual = (np.square(centres.sum(axis=0)).sum() - len(centres)) / max(len(centres) * (len(centres) - 1), 1)
    odds = np.exp(
        np.where(found == rows, (usual + _KINSHIP) / _TEMPERATURE + np.log(sizes[rows]), scores / _TEMPERATURE)
    )
    words = centres[:, :_WORDS]
    odds[(words @ words.T)[rows, found] < 0] *= 1e-9  # without words in common, nearness is an accident
    links = odds / odds.sum(axis=1, keepdims=True) * sizes[:, None] / (2 * sizes.sum())
    directed = csr_array((links.ravel(), (rows.ravel(), found.ravel())), shape=(len(centres),) * 2)
    return csr_array(directed + directed.T)


def _between(graph: csr_array, groups: Groups) -> csr_array:
    members = members_of(groups)
    return csr_array(members @ graph @ members.T)


def _modularity(graph: csr_array, groups: Groups, resolution: float) -> float:
    """Reichardt and Bornholdt (2006), with the configuration model."""
    links = _between(graph, groups)
    return float(links.trace() - resolution * np.square(links.sum(axis=1)).sum())


def _louvain(graph: csr_array, resolution: float, most_members: int, rng: np.random.Generator) -> Groups:
    """Blondel and others (2008). After whole groups have joined, single nodes move again."""

    def moved(links: csr_array, groups: Groups, members: NDArray[np.int64]) -> Groups:
        pattern, order = (links.indptr.astype(np.int64), links.indices.astype(np.int64)), rng.permutation(len(groups))
        _move(*pattern, links.data, links.sum(axis=1) * math.sqrt(resolution), members, most_members, order, groups)
        return np.unique(groups, return_inverse=True)[1]

    groups = np.arange(graph.shape[0])
    while True:
        groups = moved(graph, groups, np.ones(len(groups), np.int64))
        joined = moved(_between(graph, groups), np.arange(groups.max() + 1), np.bincount(groups))
        if joined.max() + 1 == len(joined):
            return groups
        groups = joined[groups]


@compiled()
def _move(
    starts: NDArray[np.int64],
    neighbours: NDArray[np.int64],
    links: NDArray[np.float64],
    degrees: NDArray[np.float64],
    members: NDArray[np.int64],
    most_members: int,
    order: NDArray[np.int64],
    groups: Groups,
) -> None:
    """Puts each node in the group where it adds most to the modularity, until none moves."""
    totals, counts, towards = np.zeros(len(groups)), np.zeros(len(groups), np.int64), np.zeros(len(groups))
    for node, own in enumerate(groups):
        totals[own], counts[own] = totals[own] + degrees[node], counts[own] + members[node]
    is_moving = True
    while is_moving:
        is_moving = False
        for node in order:
            own, near = groups[node], neighbours[starts[node] : starts[node + 1]]
            totals[own], counts[own] = totals[own] - degrees[node], counts[own] - members[node]
            for entry, other in enumerate(near):
                towards[groups[other]] += links[starts[node] + entry] * (other != node)
            best, most = own, towards[own] - degrees[node] * totals[own]
            for other in near:
                gain = towards[groups[other]] - degrees[node] * totals[groups[other]]
                if gain > most + 1e-14 and counts[groups[other]] + members[node] <= most_members:
                    best, most = groups[other], gain
            for other in near:
                towards[groups[other]] = 0
            totals[best], counts[best] = totals[best] + degrees[node], counts[best] + members[node]
            groups[node], is_moving = best, is_moving or best != own


def _merged(graph: csr_array, groups: Groups, limits: Limits) -> Groups:
    """Down to `limits.most`, each time the two whose link is strongest for their size (Bonald and others, 2018)."""
    if groups.max() < limits.most:
        return groups
    links, counts, groups = _between(graph, groups).toarray() + 1e-30, np.bincount(groups), groups.copy()
    degrees = links.sum(axis=1)

    def strengths_of(one: int) -> NDArray[np.float64]:
        strengths = links[one] / (degrees[one] * degrees) * np.where(counts[one] + counts > limits.members, 1e-40, 1)
        urgency = np.where(counts == 1, 1 if limits.allows_lone else 4, 1)  # a lone one would later take a stranger
        strengths *= urgency[one] * urgency
        return np.where((counts == 0) | (np.arange(len(counts)) == one), -1, strengths)

    strengths = np.stack([strengths_of(one) for one in range(len(counts))])
    for _ in range(len(counts) - limits.most):
        kept, gone = divmod(int(strengths.argmax()), len(counts))
        links[kept] = links[:, kept] = links[kept] + links[gone]
        degrees[kept], counts[kept], counts[gone] = degrees[kept] + degrees[gone], counts[kept] + counts[gone], 0
        strengths[kept] = strengths[:, kept] = strengths_of(kept)
        strengths[gone] = strengths[:, gone] = -1
        groups[groups == gone] = kept
    return np.unique(groups, return_inverse=True)[1]


def _paired(centres: Points, groups: Groups) -> Groups:
    """A lone node takes the nearest one that another group can spare."""
    groups = groups.copy()
    for lone in np.flatnonzero(np.bincount(groups)[groups] == 1):
        if (is_spare := np.bincount(groups)[groups] > 2).any():
            groups[np.where(is_spare, centres @ centres[lone], -2).argmax()] = groups[lone]
    return groups
