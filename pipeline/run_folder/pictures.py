"""Write a picture as SVG, PNG or PDF, in place of nothing but an earlier one of topictree's."""

from typing import TYPE_CHECKING

from topictree.errors import InputError
from topictree.pipeline.run_folder.exporting import OVERWRITE
from topictree.pipeline.storage.location import Location

if TYPE_CHECKING:
    from topictree.models.tree.canvas import Canvas


def is_picture(file: Location) -> bool:
    return file.ending in ("svg", "png", "pdf")


def require_picture_file(file: Location, overwrite: bool) -> None:
    from topictree.models.tree.canvas import MARK

    if not is_picture(file):
        raise InputError(f"The name {file} does not say which format to write. End it in .svg, .png or .pdf.")
    if not overwrite and file.exists() and MARK.encode() not in file.read_bytes():
        raise InputError(f"{file} exists, and is not a picture that topictree drew.", OVERWRITE)


def save_picture(figure: "Canvas", file: Location) -> None:
    with file.create() as content:
        figure.write(content, file.ending)
