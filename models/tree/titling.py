"""Each branch's terms, chosen from its documents so that the first few make a title."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from topictree.models.tree.terms import Terms
from topictree.models.tree.tree import Node, TopicTree

TERMS_KEPT = 12
_TITLE_TERMS = 3
_TITLE_LENGTH = 60
_CANDIDATES = 60
import os

P = lambda k, d: float(os.environ.get(k, d))
_COVERED = P("COV", 0.35)
"""What a document still counts for once a chosen term is in it, so that the next speaks for another part."""
_PHRASE_BONUS = P("PB", 1.5)
_ABSORBED_FROM = P("AB", 0.55)
"""A phrase takes the place of one of its words if it is in this share of the word's documents."""
_SIBLINGS_WEIGHT = P("SW", 0.5)
"""A term should set a branch apart from its siblings, and also from the whole corpus."""
_INHERITED = 0.5
_PW = P("PW", 1)
_BAL = P("BAL", 0.5)
_EPS = P("EPS", 0.002)
_PREC = P("PREC", 0)

Floats = NDArray[np.float64]


def title_terms(terms: list[str]) -> list[str]:
    """The first, and then as many as keep the title short."""
    fitting = (count for count in range(_TITLE_TERMS, 1, -1) if len(", ".join(terms[:count])) <= _TITLE_LENGTH)
    return terms[: next(fitting, 1)]


def title_of(terms: list[str]) -> str | None:
    return ", ".join(title_terms(terms)) or None


def titled(tree: TopicTree, terms: Terms, ends: NDArray[np.integer], wanted: Collection[int]) -> TopicTree:
    """With new terms and titles for the `wanted` ids. `ends` has the id at which each document's path ends, or -1."""
    titler = _Titler(tree, terms, ends)
    chosen = {node.id: node.terms for node in tree.nodes if node.id not in wanted}
    for family in [*map(tree.children, tree.nodes), [tree.root]]:  # the root gets what its children leave
        if new := [node for node in family if node.id in wanted]:
            chosen |= titler.family(new, chosen)
    nodes = [
        replace(node, terms=chosen[node.id], title=title_of(chosen[node.id]), description=None)
        if node.id in wanted
        else node
        for node in tree.nodes
    ]
    return replace(tree, nodes=nodes)


@dataclass(frozen=True)
class _Candidates:
    """A branch's best terms."""

    terms: NDArray[np.int64]
    merits: Floats
    """What each is worth for each share of the branch that it covers."""
    uses: NDArray[np.float32]
    """Terms × the branch's documents."""
    weights: Floats
    """Of the documents. They sum to 1."""
    spellings: list[str]


@dataclass(frozen=True)
class _Titler:
    tree: TopicTree
    terms: Terms
    ends: NDArray[np.integer]

    def family(self, nodes: list[Node], chosen: Mapping[int, list[str]]) -> dict[int, list[str]]:
        """For some siblings. Of those that want the same term, it goes to the one that it suits best."""
        parent = None if nodes[0].parent is None else self.tree[nodes[0].parent]
        inherited = title_terms(chosen[parent.id]) if parent and parent.parent is not None else []
        others = [node for node in self.tree.children(parent or nodes[0]) if node not in nodes]
        taken = {self._key(term) for node in others for term in title_terms(chosen[node.id])}
        taken |= set(map(self._key, chosen.get(parent.id, [])[:1] if parent else []))
        rates = self._rates(self._rows[parent.id]) if parent else self._all_rates
        candidates, found = {node.id: self._candidates(node, parent, rates) for node in nodes}, {}
        for node in sorted(nodes, key=lambda node: -_gains(candidates[node.id]).max(initial=0)):
            # A child that keeps its title must not find it repeated above.
            below = {self._key(term) for child in self.tree.children(node) for term in chosen.get(child.id, [])[:1]}
            picks = self._picks(node, candidates[node.id], taken, {*map(self._key, inherited)}, below)
            found[node.id] = picks or [f"topic {node.id}"]
            taken |= set(map(self._key, title_terms(found[node.id])))
        return found

    def _picks(self, node: Node, own: _Candidates, taken: set[str], inherited: set[str], below: set[str]) -> list[str]:
        """Where its documents are too few to tell, its likeliest words follow."""
        keys = list(map(self._key, own.spellings))
        ranked = self._ranked(own, np.array([_INHERITED if key in inherited else 1 for key in keys]), taken)
        spellings = [*ranked, *map(self._as_written, node.words)]
        picks = list({self._key(one): None for one in spellings})
        by_key = {self._key(one): one for one in reversed(spellings)}
        lead = next((key for key in picks if key not in taken and key not in inherited and key not in below), None)
        rest = [key for key in picks if key != lead and key not in taken]
        return [by_key[key] for key in [lead, *rest][:TERMS_KEPT]] if lead else []

    def _ranked(self, own: _Candidates, factors: Floats, taken: set[str]) -> Iterator[str]:
        """Greedily, by the documents that each covers anew."""
        words = [self.terms.words[term] for term in own.terms]
        is_open = np.array([self._key(one) not in taken for one in own.spellings], bool)
        weights, shares = own.weights.copy(), own.uses @ own.weights
        lengths, room = np.array([len(one) for one in own.spellings]), _TITLE_LENGTH
        for place in range(TERMS_KEPT):
            gains = _gains(replace(own, weights=weights)) * factors * is_open
            gains *= np.where((place >= _TITLE_TERMS) | (lengths <= room), 1, 0.3)
            if gains.max(initial=0) <= 0:
                return
            best = int(gains.argmax())
            longer = [
                at
                for at in np.flatnonzero(is_open & (shares >= _ABSORBED_FROM * shares[best])).tolist()
                if words[at] > words[best]
            ]
            best = max(longer, key=lambda at: gains[at], default=best)
            yield own.spellings[best]
            room -= lengths[best] + len(", ")
            weights *= np.where(own.uses[best] > 0, _COVERED, 1)
            is_open &= [not (one <= words[best] or one >= words[best]) for one in words]
            if place < _TITLE_TERMS:
                factors = factors * [1 if one.isdisjoint(words[best]) else 0.4 for one in words]

    def _candidates(self, node: Node, parent: Node | None, parents_rates: Floats) -> _Candidates:
        rows, terms = self._rows[node.id], self.terms
        uses, weights = terms.pooled[rows], self._weights(node)
        rates, count = self._rates(rows), len(rows)

        def outside(whole: Floats, size: int) -> Floats:
            return (whole * size - rates * count).clip(0) / max(size - count, 1)

        rest = outside(self._all_rates, len(self._rows[0]))
        if parent and len(self._rows[parent.id]) > count:
            rest += _SIBLINGS_WEIGHT * (outside(parents_rates, len(self._rows[parent.id])) - rest)
        # One document's words are chance.
        inside = (weights @ uses - (1 / count if count > 3 else 0)).clip(0)
        merits = (
            np.log((inside + _EPS) / (rest + _EPS)).clip(0)
            * self._worth
            * (inside / (inside + rest * 3 + 1e-9)) ** _PREC
        )
        best = np.argsort(-merits * inside**_PW, kind="stable")[:_CANDIDATES]
        best = best[merits[best] > 0]
        forms, counts = terms.forms[best], np.bincount(terms.uses[rows].indices, minlength=len(terms.spellings))
        commonest = (max(own, key=counts.__getitem__) for own in np.split(forms.indices, forms.indptr[1:])[:-1])
        return _Candidates(
            best, merits[best], uses[:, best].T.toarray(), weights, [terms.spellings[at] for at in commonest]
        )

    def _weights(self, node: Node) -> Floats:
        """A small child counts for more than its documents, so that a title does not speak for the largest alone."""
        rows, weights = self._rows[node.id], np.ones(len(self.ends))
        sizes = [len(self._rows[child.id]) for child in self.tree.children(node)]
        for child, size in zip(self.tree.children(node), sizes, strict=True):
            weights[self._rows[child.id]] = (
                len(rows) / len(sizes) / (size + len(rows) / len(sizes) / 4) + 1e-9
            ) ** _BAL
        return np.asarray(weights[rows] / (weights[rows].sum() or 1))

    def _rates(self, rows: NDArray[np.int64]) -> Floats:
        return np.bincount(self.terms.pooled[rows].indices, minlength=len(self.terms.numbers)) / max(len(rows), 1)

    @cached_property
    def _all_rates(self) -> Floats:
        return self._rates(self._rows[0])

    @cached_property
    def _rows(self) -> dict[int, NDArray[np.int64]]:
        """The documents of each branch."""
        order = np.argsort(self.ends, kind="stable")
        ends, rows = self.ends[order], dict[int, NDArray[np.int64]]()
        for node in reversed(self.tree.nodes):
            own = order[slice(*np.searchsorted(ends, [node.id, node.id + 1]))]
            rows[node.id] = np.concatenate([own, *(rows[child.id] for child in self.tree.children(node))])
        return rows

    @cached_property
    def _worth(self) -> Floats:
        """Of each term, wherever it stands."""
        terms = self.terms
        uses = np.bincount(terms.uses.indices, minlength=len(terms.spellings))
        worth = terms.forms @ (uses * terms.worth) / np.maximum(terms.forms @ uses, 1)
        is_phrase = np.array([" " in stems for stems in terms.numbers], bool)
        return np.asarray((P("W", 1.5) * worth).clip(0.1, 1) ** P("WP", 2) * np.where(is_phrase, _PHRASE_BONUS, 1))

    @cached_property
    def _by_spelling(self) -> dict[str, int]:
        return {spelling.lower(): at for at, spelling in enumerate(self.terms.spellings)}

    def _key(self, spelling: str) -> str:
        """Equal for the forms of one term."""
        at = self._by_spelling.get(spelling.lower())
        return spelling.lower() if at is None else self.terms.stems[at]

    def _as_written(self, word: str) -> str:
        at = self._by_spelling.get(word)
        return word if at is None else self.terms.spellings[at]


def _gains(candidates: _Candidates) -> Floats:
    return np.asarray(candidates.merits * (candidates.uses @ candidates.weights) ** _PW)
