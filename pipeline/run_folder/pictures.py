"""Write a picture as SVG, PNG or PDF, in place of nothing but an earlier one of topictree's."""

import warnings
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from topictree.errors import Cure, InputError, Option
from topictree.pipeline.storage.location import Location

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MARK = "Drawn by topictree"
_METADATA: dict[str, dict[str, str | None]] = {
    "svg": {"Creator": _MARK, "Date": None},
    "png": {"Software": _MARK},
    "pdf": {"Creator": _MARK, "CreationDate": None},
}
_WIDER_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")


def is_picture(file: Location) -> bool:
    return _ending(file) in _METADATA


def require_picture_file(file: Location, overwrite: bool) -> None:
    if not find_spec("matplotlib"):
        raise InputError("A picture needs Matplotlib. Run `pip install 'topictree[plots]'`.")
    if not overwrite and file.exists() and _MARK.encode() not in file.read_bytes():
        cure = Cure("Add {} to replace it, or choose another name.", Option("overwrite", True))
        raise InputError(f"{file} exists, and is not a picture that topictree drew.", cure)


def save_picture(draw: Callable[["Figure"], None], file: Location) -> None:
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    fonts = ["DejaVu Sans", *sorted(set(_WIDER_FONTS).intersection(get_font_names()))]
    # Users' text stays text: it is selectable in SVG, and dollar signs start no formula.
    style = {
        "svg.fonttype": "none",
        "svg.hashsalt": "",
        "pdf.fonttype": 42,
        "text.parse_math": False,
        "font.family": fonts,
    }
    with matplotlib.rc_context(style), warnings.catch_warnings(), file.create() as content:  # type: ignore[arg-type]
        if _ending(file) == "svg":
            warnings.filterwarnings("ignore", "Glyph")  # whatever shows it has fonts of its own
        draw(figure := Figure(layout="constrained"))
        figure.savefig(content, format=_ending(file), dpi=150, metadata=_METADATA[_ending(file)])


def _ending(file: Location) -> str:
    return str(file).rpartition(".")[2].lower()
