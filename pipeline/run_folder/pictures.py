"""Write a picture as SVG, PNG or PDF."""

from typing import TYPE_CHECKING

from topictree.errors import InputError
from topictree.pipeline.run_folder.exporting import require_replaceable, writing_output
from topictree.pipeline.storage.location import Location

if TYPE_CHECKING:
    from topictree.models.tree.canvas import Canvas


def is_picture(file: Location) -> bool:
    return file.ending in ("svg", "png", "pdf")


def require_picture_file(file: Location, overwrite: bool) -> None:
    if not is_picture(file):
        raise InputError(f"The name {file} does not say which format to write. End it in .svg, .png or .pdf.")
    require_replaceable(file, overwrite)


def save_picture(figure: "Canvas", file: Location) -> None:
    with writing_output(file) as content:
        figure.write(content, file.ending)
