"""Step 1 of the poster's inference, compiled: a new node for every token of a block.

The poster's equation, times the word's probability, is a product along the path to node k. It is kept as two factors
for each node, which change only when a token joins or leaves that node's subtree:

    enter(i)  = N[≥i] + α, and 1 for the root
    stop(i)   = enter(i) · (N[i] + mπ) / (N[≥i] + π), and enter(i) for a leaf of the document's subtree
    onward(i) = enter(i) · (N[>i] + (1 − m)π) / (N[≥i] + π) / (N[>i] + α · children of i in the subtree)
    P(z = k)  = stop(k) · ∏ onward(i) over the ancestors i of k

The helpers stay in this file because numba's cache does not notice changes in another.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from topictree.models.treelad.compiling import compiled

SLOT = np.dtype(
    [
        ("node", np.int64),
        ("parent", np.int64),
        ("child_mass", np.float64),
        ("own", np.float64),
        ("within", np.float64),
        ("stop", np.float64),
        ("onward", np.float64),
        ("reach", np.float64),
        ("word_weight", np.float64),
        ("scale", np.float64),
        ("cumulative", np.float64),
    ],
    align=True,
)
"""A node of the current document's subtree. `parent` is a slot, `own` is N[i] and `within` is N[≥i]."""

LOG_UNIT = 2.0**-20
"""Log-likelihoods are counted in whole units, so that their sum does not depend on its order."""

_ON_PATH, _OPEN = 1, 2
_GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)


@compiled()
def _mix(bits: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele, Lea and Flood, 2014)."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compiled()
def _refresh(slot: Any, prior: tuple[float, float, float]) -> None:
    alpha, stay, move = prior
    enter = slot.within + alpha if slot.parent >= 0 else 1.0
    if slot.child_mass == 0:
        slot.stop = enter
    else:
        below = slot.within - slot.own
        shared = enter / ((slot.within + stay + move) * (below + slot.child_mass))
        slot.stop = shared * (slot.own + stay) * (below + slot.child_mass)
        slot.onward = shared * (below + move)


@compiled()
def _restrict(
    labelled: NDArray[np.int64],
    parents: NDArray[np.int64],
    opens: NDArray[np.int64],
    marks: NDArray[np.int64],
    slot_of: NDArray[np.int64],
    slots: NDArray[Any],
    alpha: float,
) -> int:
    """Part III: lay a document's restricted subtree out in `slots`, parents first, and return its size."""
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
    size = 0
    for node in range(len(parents)):
        if node:
            marks[node] |= marks[parents[node]] & _OPEN
        if marks[node]:
            slot_of[node] = size
            slot = slots[size]
            slot.node, slot.parent = node, -1
            slot.child_mass = slot.own = slot.within = slot.onward = 0.0
            if node:
                slot.parent = slot_of[parents[node]]
                slots[slot.parent].child_mass += alpha
            size += 1
    return size


@compiled()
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
    base: NDArray[np.float32],
    totals: NDArray[np.float64],
    prior: tuple[float, float, float],
    collapsed: bool,
    first: bool,
    stream: np.uint64,
    marks: NDArray[np.int64],
    slot_of: NDArray[np.int64],
    slots: NDArray[Any],
) -> int:
    """Update `assignments` and `node_words`, and return Σ log p(word | all other assignments) in `LOG_UNIT`s.

    A word's probability at a node is `(base + node_words) / totals` if `collapsed`, else `base / totals`. The `first`
    sweep ignores it and picks uniformly. `opens` names for each labelled node the node whose descendants it admits, or
    -1. `prior` is α, mπ and (1 − m)π. Random numbers follow from `stream` and the document's position alone.
    """
    live = 1.0 if collapsed else 0.0
    log_likelihood = 0
    end = 0
    for document in range(len(positions)):
        labelled = labelled_nodes[label_starts[document] : label_starts[document + 1]]
        size = _restrict(labelled, parents, opens, marks, slot_of, slots, prior[0])
        state = _mix(stream + np.uint64(positions[document]) * _GOLDEN_GAMMA)
        entries = range(word_starts[document], word_starts[document + 1])

        token = end
        for entry in entries:
            for _ in range(counts[entry]):
                if first:
                    state += _GOLDEN_GAMMA
                    node = slots[np.int64(_mix(state) % np.uint64(size))].node
                    assignments[end] = node
                    node_words[node, word_ids[entry]] += 1
                slots[slot_of[assignments[end]]].own += 1
                end += 1
        if first:
            continue
        for index in range(size - 1, -1, -1):
            slot = slots[index]
            slot.within += slot.own
            if index:
                slots[slot.parent].within += slot.within
            slot.scale = 1 / totals[slot.node]
            _refresh(slot, prior)

        product, logarithm = 1.0, 0.0
        for entry in entries:
            word = word_ids[entry]
            for index in range(size):
                slot = slots[index]
                slot.word_weight = base[slot.node, word] + live * node_words[slot.node, word]
            for _ in range(counts[entry]):
                chosen = slot_of[assignments[token]]
                change = -1
                while True:  # once to take the token out, and once to put it back
                    slot = slots[chosen]
                    node_words[slot.node, word] += change
                    totals[slot.node] += live * change
                    slot.word_weight = base[slot.node, word] + live * node_words[slot.node, word]
                    slot.scale = 1 / totals[slot.node]
                    slot.own += change
                    while chosen >= 0:
                        slots[chosen].within += change
                        _refresh(slots[chosen], prior)
                        chosen = slots[chosen].parent
                    if change > 0:
                        break

                    root = slots[0]
                    root.reach = root.onward
                    root.cumulative = total = root.stop * root.word_weight * root.scale
                    for index in range(1, size):
                        slot = slots[index]
                        reach = slots[slot.parent].reach
                        slot.reach = reach * slot.onward
                        total += reach * (slot.stop * slot.word_weight * slot.scale)
                        slot.cumulative = total
                    state += _GOLDEN_GAMMA
                    target = np.int64(_mix(state) >> np.uint64(11)) * 2.0**-53 * total
                    chosen = 0
                    for index in range(size - 1):
                        chosen += slots[index].cumulative <= target
                    assignments[token] = slots[chosen].node
                    change = 1
                token += 1
                product *= total
                if product < 1e-200:
                    product, logarithm = 1.0, logarithm + math.log(product)
        log_likelihood += int((logarithm + math.log(product)) / LOG_UNIT)
    return log_likelihood
