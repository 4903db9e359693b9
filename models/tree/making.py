"""The tree that users see, from what a pass over its documents has counted: as trained, and after each edit."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.core.arrays import subtree_sums
from topictree.models.core.matrices import Rows
from topictree.models.tree.course import Course
from topictree.models.tree.edits import Edit
from topictree.models.tree.filing import Filed, Longs
from topictree.models.tree.fitted import Topics
from topictree.models.tree.shape import Shape
from topictree.models.tree.terms import Terms
from topictree.models.tree.titling import titled
from topictree.models.tree.tree import Node, TopicTree, top_words

_PARTS_OF_A_TOKEN = 2**16
"""Whole numbers give the same sums in any order."""


@dataclass(frozen=True)
class Tally:
    """Of some documents in a course. Each array has a row for each step from the one at which they joined it."""

    documents: Longs
    """Steps × ids: how many paths end there."""
    tokens: Longs

    @classmethod
    def of(cls, steps: Sequence[Filed], tokens: Longs, id_count: int) -> Self:
        ends = [np.bincount(filed.ends[filed.ends >= 0], minlength=id_count) for filed in steps]
        weighted = (np.rint(filed.weights * _PARTS_OF_A_TOKEN) * tokens[filed.rows] for filed in steps)
        sums = [np.bincount(filed.ids, own, id_count) for filed, own in zip(steps, weighted, strict=True)]
        return cls(np.array(ends), np.array(sums).astype(np.int64))

    @classmethod
    def add(cls, parts: Sequence[Self]) -> Self:
        return cls(np.sum([one.documents for one in parts], axis=0), np.sum([one.tokens for one in parts], axis=0))


def topic_tokens(weights: csr_array, tokens: Longs) -> Longs:
    """How many of these documents' tokens each topic explains, in fractions so small that no topic has none."""
    parts = np.ceil(weights.data * (tokens * float(_PARTS_OF_A_TOKEN)).repeat(np.diff(weights.indptr)))
    return np.bincount(weights.indices, parts, weights.shape[1]).astype(np.int64)


@dataclass(frozen=True)
class TreeMaker:
    course: Course
    topics: Callable[[], Topics]
    """The model's, and those of all splits. Not every edit needs them loaded."""
    words: Sequence[str]
    tally: Tally
    sample: Callable[[int], tuple[Terms, NDArray[np.integer]]]
    """For a step of the tally, the documents from which titles are made, and where each then ends."""

    def trained(self, bare: TopicTree) -> TopicTree:
        """The model's own tree with its documents and titles, if the tally starts there."""
        return titled(_counted(bare, self.tally.documents[0]), *self.sample(0), bare.rows)

    def edited(self, tree: TopicTree) -> TopicTree:
        """From the tree at which the tally starts. Only nodes whose branches change get new titles."""
        done = len(self.course.shapes) - len(self.tally.documents)
        for step, (edit, shape) in enumerate(
            zip(self.course.edits[done:], self.course.shapes[done + 1 :], strict=True), 1
        ):
            touched = _touched(tree, shape, edit)
            tree = _counted(self._reshaped(tree, shape, edit, touched, step), self.tally.documents[step])
            tree = titled(tree, *self.sample(step), touched)
        return tree

    def _reshaped(self, tree: TopicTree, shape: Shape, edit: Edit, touched: set[int], step: int) -> TopicTree:
        shares = _shares_after(tree, shape, edit, *self.tally.tokens[step - 1 : step + 1])
        topic_shares = [*tree.topic_shares, *(shares[child] for child in edit.ids if edit.action == "split")]
        nodes = []
        for row, (number, own) in enumerate(zip(shape.ids, shape.topics, strict=True)):
            *above, _ = shape.routes[number]
            node = tree[number] if number in tree.rows else Node(number, None, 0, None, 0, [], [])
            if own != node.topics or (not own and number in touched):
                mixture = Rows.of(shape.word_probabilities(self.topics(), topic_shares, [row]))
                words, weights = top_words(mixture, 0, self.words)
                node = replace(
                    node, words=words, weights=weights, topics=own, stability=self.topics().stability_of(own)
                )
            if edit.action == "merge" and number == edit.nodes[0]:
                node = replace(node, label=next(filter(None, (tree[one].label for one in edit.nodes)), None))
            nodes.append(replace(node, parent=above[-1] if above else None, level=len(above), share=shares[number]))
        return TopicTree(tree.model_id, nodes, topic_shares)


def _counted(tree: TopicTree, ends: Longs) -> TopicTree:
    counts = subtree_sums(tree.shape.parents, ends[tree.shape.ids]).tolist()
    return replace(tree, nodes=[replace(node, documents=count) for node, count in zip(tree.nodes, counts, strict=True)])


def _shares_after(tree: TopicTree, shape: Shape, edit: Edit, before: Longs, after: Longs) -> dict[int, float]:
    """The tally lacks the smallest weights, so it only says how shares move."""
    shares, node = {number: tree[number].share if number in tree.rows else 0.0 for number in shape.ids}, edit.nodes[0]
    if edit.action == "merge":
        shares[node] = sum(tree[one].share for one in edit.nodes)
    elif edit.action == "split":
        family = [node, *edit.ids]
        shares |= zip(family, (shares[node] * (after[family] + 1) / (after[family] + 1).sum()).tolist(), strict=True)
    elif edit.action == "drop":
        moved = (np.array(list(shares.values())) + (after - before)[shape.ids] / before.sum()).clip(0)
        shares = dict(zip(shape.ids, (moved / moved.sum()).tolist(), strict=True))
    return shares


def may_get_titles(before: Shape, after: Shape, edit: Edit) -> set[int]:
    """Through this edit."""
    moved = (number for number, route in after.routes.items() if route[-2:] != before.routes.get(number, [])[-2:])
    return _changed(before, after, edit).union(moved)


def _changed(before: Shape, after: Shape, edit: Edit) -> set[int]:
    """The new nodes, and those with another branch."""
    old, new = defaultdict(set), defaultdict(set)
    for number, route in before.routes.items():
        for above in route:
            old[above].add(number)
        for above in after.routes.get(edit.nodes[0] if edit.action == "merge" and number in edit.nodes else number, ()):
            new[above].add(number)
    return {number for number in after.ids[1:] if old[number] != new[number]}.union(edit.ids)


def _touched(tree: TopicTree, shape: Shape, edit: Edit) -> set[int]:
    """The nodes that need a title: those that have changed, and those that now repeat a relative."""
    touched = _changed(tree.shape, shape, edit)
    leads = {node.id: node.terms[0].lower() for node in tree.nodes if node.terms and node.id not in touched}
    for number in leads.keys() & shape.ids[1:]:
        if (parent := shape.routes[number][-2]) != tree[number].parent:
            relatives = (one for one, route in shape.routes.items() if one != number and parent in route[-2:])
            if leads[number] in (leads.get(one) for one in relatives if one not in touched):
                touched.add(number)
    return touched
