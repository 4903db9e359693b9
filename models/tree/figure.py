"""A tree as a figure for a slide or a paper. The figure is as large as its text needs, so nothing is cut."""

import textwrap
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from rich.cells import cell_len

from topictree.errors import Cure, InputError, Option
from topictree.models.core.text import counted, printable
from topictree.models.tree.canvas import Canvas
from topictree.models.tree.tree import Node, TopicTree

_USUAL_ROWS, _MOST_ROWS = 30, 1000
_PARENT_CELLS, _LEAF_CELLS = 34, 80
_FONT_SIZE = 11
_LINE, _GAP, _CURVE, _MARGIN, _THICKEST = 14, 8, 64, 14, 15
"""In points."""
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#7a68a6", "#8c8c00")
"""The first six are Okabe and Ito's, which colour-blind readers can tell apart."""


@dataclass
class _Label:
    node: Node
    text: str
    children: list["_Label"]
    y: float = 0

    def place(self, top: float) -> float:
        """Returns where the next may start."""
        own, bottom = (self.text.count("\n") + 1) * _LINE + _GAP, top
        for child in self.children:
            bottom = child.place(bottom)
        if (spare := own - (bottom - top)) > 0:
            for child in self.all()[1:]:
                child.y += spare / 2
        bottom = max(bottom, top + own)
        self.y = (top + bottom) / 2
        return bottom + _GAP * bool(self.children)

    def all(self) -> list["_Label"]:
        return [self, *(label for child in self.children for label in child.all())]


def draw_tree(tree: TopicTree, top: Node, depth: int | None) -> Canvas:
    """Without a `depth`, as many levels as fit on a slide, but at least one."""
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    root = _label(tree, top, _depth_for(tree, top, depth))
    labels, height, figure = root.all(), root.place(_MARGIN) + _MARGIN, Canvas(dpi=72)
    axes = figure.add_axes((0, 0, 1, 1))
    style: dict[str, Any] = {"fontsize": _FONT_SIZE, "va": "center", "color": "#1d2130"}
    texts = {
        id(one): axes.text(0, one.y, one.text, fontweight="bold" if one.children else "normal", **style)
        for one in labels
    }
    figure.settle_text()
    with warnings.catch_warnings(action="ignore"):  # of characters that only the reader's fonts have
        widths = {key: _width(text.get_text(), text.get_window_extent().width) for key, text in texts.items()}

    starts, reaches = [float(_MARGIN)], defaultdict[int, float](float)
    for level in range(top.level, max(one.node.level for one in labels)):
        parents = [one for one in labels if one.node.level == level and one.children]
        tallest = max(one.children[-1].y - one.children[0].y for one in parents)
        reaches[level] = min(max(_CURVE, tallest / 5), 4 * _CURVE)  # steep ribbons would run into one another
        starts.append(starts[-1] + max(widths[id(one)] for one in parents) + reaches[level])
    largest = max((_size(tree, child.node) for child in root.children), default=0) or 1
    colours = {
        id(one): _COLOURS[rank % len(_COLOURS)] for rank, child in enumerate(root.children) for one in child.all()
    }
    codes = [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]
    for label in labels:
        start = starts[label.node.level - top.level]
        texts[id(label)].set_x(start)
        thicknesses = [max(_THICKEST * _size(tree, child.node) / largest, 0.3) for child in label.children]
        edge, reach = label.y - sum(thicknesses) / 2, reaches[label.node.level]
        for child, thickness in zip(label.children, thicknesses, strict=True):  # they leave side by side
            left, right = start + widths[id(label)] + 6, starts[child.node.level - top.level] - 6
            bend, middle = right - reach + 12, right - reach / 2 + 6
            upper, lower = (
                [(left, y), (bend, y), (middle, y), (middle, end), (right, end)]
                for y, end in ((edge, child.y - thickness / 2), (edge + thickness, child.y + thickness / 2))
            )
            ribbon = Path([*upper, *lower[::-1]], codes)
            axes.add_artist(PathPatch(ribbon, color=colours[id(child)], linewidth=0.5, alpha=0.65))
            edge += thickness
    width = max(starts[one.node.level - top.level] + widths[id(one)] for one in labels) + _MARGIN
    figure.set_size_inches(width / 72, height / 72)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
    return figure


def _depth_for(tree: TopicTree, top: Node, wanted: int | None) -> int:
    rows, nodes = [1], [top]
    while any(map(tree.children, nodes)) and (wanted is None or len(rows) <= wanted):
        nodes = [child for node in nodes for child in tree.children(node) or [node]]
        rows.append(len(nodes))
    depth = (
        len(rows) - 1
        if wanted is not None
        else min(max(sum(count <= _USUAL_ROWS for count in rows) - 1, 1), len(rows) - 1)
    )
    if rows[depth] > _MOST_ROWS:
        cure = Cure("Choose a smaller {}, or a branch with {}.", Option("depth"), Option("node"))
        raise InputError(f"That picture would have {rows[depth]:,} rows, and {_MOST_ROWS:,} is the most.", cure)
    return depth


def _label(tree: TopicTree, node: Node, depth: int) -> _Label:
    children = [_label(tree, child, depth - 1) for child in tree.children(node)] if depth else []
    heading = printable(node.heading if node.parent is not None or node.name else "All documents")
    size = f"{tree.branch_share(node):.1%}" if node.documents is None else f"{node.documents:,}"
    if hidden := 0 if children else len(tree.children(node)):
        size += f"; {counted(hidden, 'subtopic')}"
    cells = _PARENT_CELLS if children else _LEAF_CELLS
    lines = textwrap.wrap(f"{heading} ({size})", max(cells * len(heading) // max(cell_len(heading), 1), 12))
    return _Label(node, "\n".join(lines), children)


def _size(tree: TopicTree, node: Node) -> float:
    return tree.branch_share(node) if node.documents is None else node.documents


def _width(text: str, measured: float) -> float:
    """The reader's font may be wider, above all for characters that no font here has."""
    return max(
        1.04 * measured,
        *(_FONT_SIZE * (0.45 * len(line) + 0.6 * (cell_len(line) - len(line))) for line in text.split("\n")),
    )
