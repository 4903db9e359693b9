"""Step 1 of the poster's inference, compiled: a new node for every token of a block.

The poster's equation, times the word's probability, is a product along the path to node k. It is kept as two factors
for each node, which change only when a token joins or leaves that node's subtree:

    stop(i)   = (N[≥i] + α) · (N[i] + mπ) / (N[≥i] + π)
    onward(i) = (N[≥i] + α) · (N[>i] + (1 − m)π) / (N[≥i] + π) / (N[>i] + α · children of i in the subtree)
    P(z = k)  = stop(k) · ∏ onward(i) over the ancestors i of k, divided by the root's N[≥i] + α

A leaf of the document's subtree has 0 for (1 − m)π, so that it always stops. Indices are unsigned, which spares numba's
test for negative ones, and the helpers stay in this file because numba's cache does not notice changes in another.
"""

import math
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from topictree.models.treelad.compiling import compiled

_SLOT = np.dtype(
    [(name, np.float64) for name in ("own", "within", "child_mass", "move", "total", "onward")],
    align=True,
)
"""A node of the current document's subtree: N[i], N[≥i], α · children, (1 − m)π, its topic's total, and onward(i)."""

LOG_UNIT = 2.0**-20
"""Log-likelihoods are counted in whole units, so that their sum does not depend on its order."""

_LEAST_WEIGHT = 1e-15
"""Taking a token out of a float32 weight can round the rest, which is never 0, to 0 or less."""

_ON_PATH, _OPEN = 1, 2
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


class Workspace(NamedTuple):
    """The kernel's working space, made here because allocating it there would lengthen compilation."""

    indices: NDArray[np.uint32]
    values: NDArray[np.float64]
    slots: NDArray[Any]
    chances: NDArray[np.float64]
    """The latest token's unnormalised distribution over its document's nodes, in ascending order."""

    @classmethod
    def for_nodes(cls, count: int) -> Self:
        size = count + 1
        return cls(np.zeros((5, size), np.uint32), np.zeros((3, size)), np.zeros(size, _SLOT), np.zeros(size))


@compiled()
def _mix(bits: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled()
def _refresh(slot: Any, alpha: float, stay: float) -> Any:
    """Set onward(i), and return stop(i) divided by the topic's total. One division serves both."""
    below = slot.within - slot.own
    siblings = below + slot.child_mass
    shared = (slot.within + alpha) / ((slot.within + stay + slot.move) * siblings * slot.total)
    slot.onward = shared * (slot.total * (below + slot.move))
    return shared * (siblings * (slot.own + stay))


@compiled()
def _restrict(
    labelled: NDArray[np.int64],
    parents: NDArray[np.int64],
    opens: NDArray[np.int64],
    marks: NDArray[np.uint32],
    nodes: NDArray[np.uint32],
) -> int:
    """Part III: list a document's restricted subtree in `nodes`, ascending, and return its size."""
    for node in range(len(parents)):
        marks[node] = 0
    marks[0] = _ON_PATH if len(labelled) else _OPEN
    for index in range(len(labelled)):
        node = labelled[index]
        if opens[node] >= 0:
            marks[opens[node]] |= _OPEN
        while node > 0:
            marks[node] |= _ON_PATH
            node = parents[node]
    size = 1
    for node in range(1, len(parents)):
        marks[node] |= marks[np.uint64(parents[node])] & _OPEN
        if marks[node]:
            nodes[size] = node
            size += 1
    return size


@compiled(reorder_sums=True)
def assign_tokens(
    word_starts: NDArray[np.int64],
    word_ids: NDArray[np.int32],
    counts: NDArray[np.int32],
    label_starts: NDArray[np.int64],
    labelled_nodes: NDArray[np.int64],
    positions: NDArray[np.int64],
    assignments: NDArray[np.unsignedinteger],
    parents: NDArray[np.int64],
    opens: NDArray[np.int64],
    node_words: NDArray[np.int32],
    weights: NDArray[np.float32],
    totals: NDArray[np.float64],
    prior: tuple[float, float, float],
    collapsed: bool,
    first: bool,
    stream: np.uint64,
    indices: NDArray[np.uint32],
    values: NDArray[np.float64],
    slots: NDArray[Any],
    chances: NDArray[np.float64],
) -> int:
    """Update `assignments` and `node_words`, and return Σ log p(word | all other assignments) in `LOG_UNIT`s.

    φ is `weights / totals`, which follow each token if `collapsed`. The `first` sweep picks uniformly instead.
    `opens` names for each labelled node the node whose descendants it admits, or -1. `prior` is α, mπ and (1 − m)π.
    Random numbers follow from `stream` and the document's position alone. The last four arrays are a `Workspace`.
    """
    alpha, stay, move = prior
    nodes, slot_of, above, inner, marks = indices[0], indices[1], indices[2], indices[3], indices[4]
    stops, reaches, word_weights = values[0], values[1], values[2]
    live = 1.0 if collapsed else 0.0
    top = np.uint32(len(parents))  # the root's `above`: one place beyond the slots
    reaches[top] = 1.0
    log_likelihood = 0
    end = 0
    for document in range(len(positions)):
        labelled = labelled_nodes[label_starts[document] : label_starts[document + 1]]
        size = _restrict(labelled, parents, opens, marks, nodes)
        inner_count = 0
        for index in range(size):
            slot, node = slots[index], nodes[index]
            slot.own = slot.within = slot.move = 0.0
            slot.child_mass, slot.total = 1.0, totals[node]
            slot_of[node] = index
            above[index] = slot_of[parents[node]] if index else top
            if index:
                slot = slots[above[index]]
                if slot.move == 0:
                    slot.move, slot.child_mass = move, 0.0
                    inner[inner_count] = above[index]
                    inner_count += 1
                slot.child_mass += alpha

        state = _mix(stream + np.uint64(positions[document]) * _GOLDEN_GAMMA)
        entries = range(word_starts[document], word_starts[document + 1])
        token = start = end
        for entry in entries:
            end += counts[entry]
            if first:
                for fresh in range(end - counts[entry], end):
                    state += _GOLDEN_GAMMA
                    assignments[fresh] = nodes[_mix(state) % np.uint64(size)]
                    node_words[assignments[fresh], word_ids[entry]] += 1
        if first:
            continue
        for index in range(start, end):
            slots[slot_of[assignments[index]]].own += 1
        for index in range(size - 1, -1, -1):
            slot = slots[index]
            slot.within += slot.own
            slots[above[index]].within += slot.within
            stops[index] = _refresh(slot, alpha, stay)

        product, logarithm = 1.0, 0.0
        normaliser = 1 / (end - start - 1 + alpha)
        for entry in entries:
            word = np.uint32(word_ids[entry])
            for index in range(size):
                word_weights[index] = weights[nodes[index], word]
            for _ in range(counts[entry]):
                at = old = slot_of[assignments[token]]
                word_weights[old] = max(word_weights[old] - live, _LEAST_WEIGHT)
                slots[old].own -= 1
                slots[old].total -= live
                while at != top:
                    slots[at].within -= 1
                    stops[at] = _refresh(slots[at], alpha, stay)
                    at = above[at]

                for index in range(inner_count):
                    at = inner[index]
                    reaches[at] = reaches[above[at]] * slots[at].onward
                total = 0.0
                for index in range(size):
                    chances[index] = reaches[above[index]] * stops[index] * word_weights[index]
                    total += chances[index]
                state += _GOLDEN_GAMMA
                # Most tokens stay where they are, so the old node is tried first.
                rest = np.int64(_mix(state) >> np.uint64(11)) * 2.0**-53 * total - chances[old]
                new = old
                if rest >= 0:
                    for index in range(size):
                        rest -= chances[index] if index != old else 0.0
                        if rest < 0:
                            new = np.uint32(index)
                            break
                    assignments[token] = nodes[new]
                    node_words[nodes[old], word] -= 1
                    node_words[nodes[new], word] += 1
                    if collapsed:
                        weights[nodes[old], word] = word_weights[old]
                        weights[nodes[new], word] = word_weights[new] + 1

                at = new
                word_weights[new] += live
                slots[new].own += 1
                slots[new].total += live
                while at != top:
                    slots[at].within += 1
                    stops[at] = _refresh(slots[at], alpha, stay)
                    at = above[at]
                token += 1
                product *= total * normaliser
                if product < 1e-200:
                    product, logarithm = 1.0, logarithm + math.log(product)
        for index in range(size):
            totals[nodes[index]] = slots[index].total
        log_likelihood += int((logarithm + math.log(product)) / LOG_UNIT)
    return log_likelihood
