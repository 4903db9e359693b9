"""From a model's own tree through each of its user's edits. This is the one way from topics to nodes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.sparse import csr_array, vstack

from topictree.models.core.documents import Documents
from topictree.models.tree.division import Division
from topictree.models.tree.edits import Edit, reshaped
from topictree.models.tree.filing import Filed, Longs
from topictree.models.tree.fitted import Topics
from topictree.models.tree.shape import Shape


@dataclass(frozen=True)
class Editing:
    """All that a user has done to the shape of a model's tree. Names are no part of that."""

    edits: tuple[Edit, ...] = ()
    divisions: tuple[Division, ...] = ()
    """One for each split, in their order."""

    def first(self, count: int) -> Self:
        splits = sum(edit.action == "split" for edit in self.edits[:count])
        return type(self)(self.edits[:count], self.divisions[:splits])

    def extend(self, topics: Topics) -> Topics:
        """A model's topics, and then those that splits have learned."""
        if not self.divisions:
            return topics
        none, learned = np.full(sum(map(len, self.divisions)), -1), [one.stabilities for one in self.divisions]
        own = np.full(len(topics.parents), np.nan, np.float32) if topics.stabilities is None else topics.stabilities
        rows = [topics.word_probabilities, *map(Division.word_probabilities, self.divisions)]
        phi = np.vstack(rows) if isinstance(rows[0], np.ndarray) else vstack(list(map(csr_array, rows)), "csr")
        return replace(
            topics,
            parents=np.append(topics.parents, none),
            label_ids=np.append(topics.label_ids, none),
            word_probabilities=phi,
            stabilities=np.concatenate([own, *learned]),
        )


@dataclass(frozen=True)
class Originals:
    """What some edits need to know of some of the documents, which are given by their rows."""

    documents: Callable[[Longs], Documents]
    topic_weights: Callable[[Longs], csr_array]


@dataclass(frozen=True)
class Course:
    shapes: tuple[Shape, ...]
    """The model's own, and the one after each edit."""
    editing: Editing

    @classmethod
    def of(cls, own: Shape, editing: Editing) -> Self:
        course, divisions = cls((own,), Editing()), iter(editing.divisions)
        for edit in editing.edits:
            course = course.then(edit, next(divisions) if edit.action == "split" else None)
        return course

    @property
    def shape(self) -> Shape:
        return self.shapes[-1]

    @property
    def edits(self) -> Sequence[Edit]:
        return self.editing.edits

    @property
    def id_count(self) -> int:
        """All its ids, past and present, are below this."""
        return max([len(self.shapes[0].ids), *(number + 1 for edit in self.edits for number in edit.ids)])

    def then(self, edit: Edit, division: Division | None = None) -> Self:
        divisions = self.editing.divisions
        shape = reshaped(self.shape, edit, len(self.shapes[0].ids) + sum(map(len, divisions)))
        editing = Editing((*self.edits, edit), (*divisions, division) if division else divisions)
        return type(self)((*self.shapes, shape), editing)

    def follow(self, filed: Filed, originals: Originals, least: float, done: int = 0) -> Iterator[Filed]:
        """The documents as they are after `done` edits, and then after each further one.

        Weights below `least` go at every step, so an edit does to stored documents just what it does to new ones.
        """
        yield filed
        for number, edit in enumerate(self.edits[done:], done):
            node = edit.nodes[0]
            if edit.action == "merge":
                filed = filed.merged(node, edit.nodes[1:]).cut(least)
            elif edit.action == "split":
                shares = (
                    self.editing.first(number + 1).divisions[-1].shares(originals.documents(filed.concerned_by(node)))
                )
                filed = filed.split(node, edit.ids, shares).cut(least)
            elif edit.action == "drop":
                filed = self._dropped(filed, originals, number).cut(least)
            yield filed

    def _dropped(self, filed: Filed, originals: Originals, number: int) -> Filed:
        before, after, node = self.shapes[number], self.shapes[number + 1], self.edits[number].nodes[0]
        gone, above = before.branch(node), [one for one in before.routes[node] if one in after.routes]
        rows = np.flatnonzero(np.isin(filed.ends, gone))
        uncut = (
            originals.topic_weights(rows) if len(rows) else csr_array((0, len(self.shapes[0].ids)), dtype=np.float32)
        )
        own = Originals(lambda some: originals.documents(rows[some]), uncut.__getitem__)
        earlier = Course(self.shapes[: number + 1], self.editing.first(number))
        lost = Filed.by_model(uncut, self.shapes[0])
        if len(rows):
            *_, lost = earlier.follow(lost, own, 0)
        # An ancestor holds general words, and is a home only if it has no children left.
        passed_over = above if len(after.branch(above[-1])) > 1 else above[:-1]
        return filed.dropped(gone, passed_over, lost, above[-1])
