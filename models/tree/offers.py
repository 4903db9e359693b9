"""What can be kept of a user's names and edits when another model takes the place of the one they were made for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from topictree.errors import InputError
from topictree.models.tree.comparison import clear_matches
from topictree.models.tree.edits import Edit, reshaped
from topictree.models.tree.tree import TopicTree


@dataclass(frozen=True)
class Offer:
    edits: list[Edit]
    """For the new tree."""
    left: list[str]
    """A line for each name or edit that has no clear place there."""

    @classmethod
    def of(cls, old: TopicTree, edits: Sequence[Edit], names: dict[int, str], new: TopicTree) -> Self:
        """Both trees are as they were trained. A split is learned again, so what was done to its children is left."""
        partner, shape, offer = clear_matches(old, new), new.shape, cls([], [])
        naming = [Edit("name", (node,), text=name, about=name) for node, name in names.items()]
        for edit in [*(replace(edit, text=None) for edit in edits if edit.action != "name"), *naming]:
            concerned = [*edit.nodes, *([] if edit.to is None else [edit.to])]
            try:
                if lost := [node for node in concerned if partner.get(node) not in shape.routes]:
                    raise InputError(f"No node clearly matches the old node {lost[0]}.")
                made = (len(new.nodes) + len(offer.edits),) * (edit.action == "group")
                nodes, to = tuple(partner[node] for node in edit.nodes), None if edit.to is None else partner[edit.to]
                own = replace(
                    edit, nodes=nodes, to=to, ids=made, into=len(edit.ids) if edit.action == "split" else None
                )
                shape = reshaped(shape, own, 0)
            except InputError as reason:
                offer.left.append(f"{edit.action} {edit.about}: {reason}")
            else:
                offer.edits.append(own)
                partner |= zip(edit.ids, made, strict=False)
        return offer
