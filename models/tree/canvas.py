"""A Matplotlib figure in which users' text stays text, in any script for which this machine has a font."""

import io
import warnings
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import IO, Any

from topictree.errors import InputError

try:
    import matplotlib
    from matplotlib import font_manager
    from matplotlib.figure import Figure
    from matplotlib.text import Text
except ImportError:
    raise InputError("A picture needs Matplotlib. Run `pip install 'topictree[plots]'`.") from None

_CREATOR = "Drawn by topictree"
_USUAL_FONT = "DejaVu Sans"
_METADATA: dict[str, dict[str, Any]] = {
    "svg": {"Creator": _CREATOR, "Date": None},
    "png": {"Software": _CREATOR},
    "pdf": {"Creator": _CREATOR, "CreationDate": None},
}


class Canvas(Figure):
    """It needs no pyplot, and shows itself in a notebook."""

    def settle_text(self) -> None:
        """Call it once all text is there. A dollar sign then starts no formula."""
        texts = self.findobj(Text)
        families, self.undrawable = fonts_for(text.get_text() for text in texts)
        for text in texts:
            text.set(parse_math=False, fontfamily=families)

    def write(self, file: IO[bytes], kind: str) -> None:
        """In SVG the text can be selected, and whatever shows it has fonts of its own."""
        if self.undrawable and kind != "svg":
            raise InputError(
                f"No font on this machine has the character {min(self.undrawable)!r}. "
                "Install one, such as Noto Sans CJK, or write the picture as .svg."
            )
        with (
            matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "", "pdf.fonttype": 42}),
            warnings.catch_warnings(),
        ):
            warnings.filterwarnings("ignore", "Glyph")
            self.savefig(
                file, format=kind, dpi=min(200, 20_000 / max(self.get_size_inches())), metadata=_METADATA[kind]
            )

    def _repr_svg_(self) -> str:
        self.write(content := io.BytesIO(), "svg")
        return content.getvalue().decode()


def fonts_for(texts: Iterable[str]) -> tuple[list[str], set[str]]:
    """Families, first choice first, and the letters that none of them has."""
    families, lacking = [_USUAL_FONT], set("".join(texts)) - _characters_of(font_manager.findfont(_USUAL_FONT))
    lacking = {character for character in lacking if character.isalnum()}
    # Matplotlib's own list misses fonts that were installed after it.
    for path in (
        sorted(font_manager.findSystemFonts(), key=lambda own: ("Bold" in own, "Sans" not in own, own))
        if lacking
        else ()
    ):
        if lacking and not lacking.isdisjoint(own := _characters_of(path)):
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            lacking -= own
    return families, lacking


@cache
def _characters_of(path: str) -> frozenset[str]:
    with suppress(RuntimeError, OSError):
        return frozenset(map(chr, font_manager.get_font(path).get_charmap()))
    return frozenset()
