"""Evaluation's scratch folders. Commands that only score word lists may run side by side, so each has its own."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from topictree.errors import InputError, TopicTreeError
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.storage import Location
from topictree.pipeline.writing import writing

_PREFIX = ".work-evaluate-"


@contextmanager
def scratch_folder(run: Run, progress: Progress) -> Iterator[Location]:
    """It is claimed, which tells it from one that a killed command has left."""
    clear_abandoned_scratch(run, progress)
    folder = run.folder / f"{_PREFIX}{uuid.uuid4().hex}"
    with writing(run, progress, folder):
        try:
            yield folder
        finally:
            with suppress(TopicTreeError):  # another command may be probing the claim; the next one clears the rest
                folder.remove()


def clear_abandoned_scratch(run: Run, progress: Progress) -> None:
    with run.folder.explaining("list"):
        paths = run.folder.filesystem.ls(run.folder.path, detail=False)
    for name in (path.rstrip("/").rpartition("/")[2] for path in paths):
        if name.startswith(_PREFIX):
            with suppress(InputError), writing(run, progress, run.folder / name):  # refused while its owner lives
                (run.folder / name).remove()
