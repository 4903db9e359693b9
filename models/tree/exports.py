"""A tree as text for other programs. Users' words, labels and names stay text in each."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from html import escape
from itertools import chain
from typing import Any

from topictree.models.core.text import UNPRINTABLE, printable
from topictree.models.tree.tree import Node, TopicTree

_FORMULA = re.compile(r"'*\s*[=+\-@＝＋－＠]|'*[\t\r]")
_CSV_WORDS = 15
_CAPTION_WIDTH = 32
_MOST_NOTEBOOK_ROWS = 1000


def to_json(tree: TopicTree) -> str:
    text = json.dumps(tree.to_json(), indent=1, ensure_ascii=False) + "\n"
    return UNPRINTABLE.sub(lambda found: found[0] if found[0] == "\n" else json.dumps(found[0])[1:-1], text)


def to_csv(tree: TopicTree) -> str:
    """With its `name` column filled in, it can serve as the model's names.csv."""
    header = ["id", "parent", "level", "name", "label", "title", "documents", "description", "terms"]
    header += ["share", "branch_share", "stability", "words", "model_id"]
    rows = (
        [
            *(node.id, node.parent, node.level, node.name, node.label, node.title, node.documents, node.description),
            *(", ".join(node.terms), node.share, tree.branch_share(node), node.stability),
            *(node.joined_words(_CSV_WORDS), tree.model_id),
        ]
        for node in tree.nodes
    )
    return as_csv(chain([header], map(shown, rows)))


def shown(row: Iterable[Any]) -> list[Any]:
    """With control characters spelt out."""
    return [printable(cell.replace("\r\n", "\n"), kept="\t\n") if isinstance(cell, str) else cell for cell in row]


def to_graphviz(tree: TopicTree) -> str:
    lines = ["digraph topics {", "  rankdir=LR;", '  node [shape=box, style=rounded, fontname="Helvetica"];']
    for node in tree.nodes:
        caption = textwrap.wrap(printable(tree.line(node)), _CAPTION_WIDTH)
        # Graphviz obeys backslashes and HTML entities inside a quoted string.
        quoted = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in caption)
        label = "\\n".join(quoted)
        lines.append(f'  {node.id} [label="{label}"];')
    lines += [f"  {parent.id} -> {child.id};" for parent, child in tree.edges()]
    return "\n".join([*lines, "}\n"])


EXPORTS: dict[str, Callable[[TopicTree], str]] = {"json": to_json, "csv": to_csv, "dot": to_graphviz}


def to_html(tree: TopicTree) -> str:
    """A collapsible outline for notebooks. A large tree shows as many whole levels as stay quick."""
    depth = tree.depth_within(_MOST_NOTEBOOK_ROWS, tree.root)
    rendered: dict[int, str] = {}
    for node in reversed([node for node in tree.nodes if depth is None or node.level <= depth]):
        below = "".join(rendered.pop(child.id, "") for child in tree.children(node))
        rendered[node.id] = _html_branch(tree, node, below)
    # The classes keep MathJax from reading a pair of dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="line-height:1.7">{rendered[0]}</div>'


def _html_branch(tree: TopicTree, node: Node, below: str) -> str:
    row = escape(printable(tree.line(node)))
    if not below:
        hidden = len(tree.children(node))
        return f'<div style="margin-left:1.1em">{row}{f" (+{hidden} below)" if hidden else ""}</div>'
    opened = " open" if node.parent is None else ""
    summary = f'<summary style="display:list-item;cursor:pointer">{row}</summary>'
    return f'<details{opened}>{summary}<div style="margin-left:1.2em">{below}</div></details>'


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """An apostrophe goes before text that a spreadsheet would run as a formula."""
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)  # quoted, in case the reader splits at semicolons
    for row in rows:
        writer.writerow([f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row])
    return text.getvalue()


def unguarded(cell: str) -> str:
    """A cell of `as_csv` as it was given."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell
