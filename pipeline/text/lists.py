"""Lists as Python, NumPy, JSON and R write them into a table's cell."""

import ast
import json
import re
from collections.abc import Iterable
from typing import Any, Self

_LONGEST = 1_000_000
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"{_QUOTED}|-?\d+(?:\.\d*)?|True|False", re.DOTALL)
_NUMPY_SCALAR = re.compile(rf"({_QUOTED})|np\.\w+\(({_QUOTED}|[\w.+-]*)\)", re.DOTALL)
_WRAPPED = re.compile(r"(?:array|list|set|frozenset|WrappedArray)\(([\[{].*[\]}])(?:,\s*dtype=[^()]*)?\)", re.DOTALL)
_BRACKETS = re.compile(r"""(?:c?\(|[\[{])\s*((?:['"\d]|-\d|np\.|[Tt]rue|[Ff]alse).*)?[\])}]""", re.DOTALL)


class Items(str):
    """A text that was given as a list, which may be one of tokens."""

    items: list[str]

    @classmethod
    def of(cls, items: Iterable[str]) -> Self:
        text = cls(" ".join(items := list(items)))
        text.items = items
        return text


def list_in(text: str) -> list[Any] | dict[Any, Any] | None:
    """None if the text is anything else.

    >>> list_in("[np.str_('a'), np.str_('b')]"), list_in("['a' 'b']"), list_in("{'a'}"), list_in("(2020)")
    (['a', 'b'], ['a', 'b'], ['a'], None)
    """
    if text[-1:] not in "])}" or len(text) > _LONGEST:
        return None
    text = "[]" if text == "set()" else wrapped[1] if (wrapped := _WRAPPED.fullmatch(text)) else text
    if not (found := _BRACKETS.fullmatch(text)) or re.fullmatch(r"\([\d.]+\)", text):
        return None
    inner = _NUMPY_SCALAR.sub(lambda scalar: scalar[1] or scalar[2], found[1] or "")
    if not _ITEM.sub("", inner).strip():  # NumPy writes no commas, and Python would join the strings
        inner = ", ".join(_ITEM.findall(inner))
    for parse, brackets in ((json.loads, "[]"), (ast.literal_eval, "[]"), (ast.literal_eval, "{}")):
        try:
            parsed = parse(inner.join(brackets))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return parsed if isinstance(parsed, dict) else list(parsed)
    return None
