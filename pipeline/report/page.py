"""The page's files, joined with a run's content into one HTML document."""

import base64
import hashlib
import json
from functools import cache
from html import escape
from importlib.resources import files
from string import Template
from typing import Any

from topictree.pipeline.report_file import closing_line
from topictree.pipeline.run import fingerprint

_STYLES = ("base", "picture", "outline", "explorer", "detail", "sections")
_SCRIPTS = (
    *("dom", "format", "tree", "state", "pruning", "layout", "shapes", "labels", "picture", "outline", "search"),
    *("charts", "fields", "detail", "scores", "training", "corpus", "main"),
)
"""They become one module, in this order."""


@cache
def _parts() -> dict[str, str]:
    folder = files(__package__) / "assets"

    def joined(names: tuple[str, ...], suffix: str) -> str:
        return "\n".join((folder / f"{name}.{suffix}").read_text(encoding="utf-8") for name in names)

    return {"page": joined(("page",), "html"), "style": joined(_STYLES, "css"), "script": joined(_SCRIPTS, "js")}


def is_made_from(page: bytes, inputs: str) -> bool:
    return page.endswith(closing_line(fingerprint(inputs, _parts())))


def render(content: dict[str, Any], inputs: str) -> bytes:
    """`inputs` is a fingerprint of all that the content depends on."""
    parts = _parts()
    # Without a `<`, no text can end the element that holds the data.
    data = json.dumps(content, ensure_ascii=False, allow_nan=False, separators=(",", ":")).replace("<", "\\u003c")
    script_hash = base64.b64encode(hashlib.sha256(parts["script"].encode()).digest()).decode()
    page = Template(parts["page"]).substitute(parts, title=escape(content["title"]), data=data, script_hash=script_hash)
    # JSON reads an escape back as the lone surrogate that it stands for.
    return page.encode(errors="backslashreplace") + closing_line(fingerprint(inputs, parts))
