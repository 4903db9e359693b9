"""Scratch folders within a run, for commands that may work side by side."""

import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from topictree.errors import TopicTreeError
from topictree.pipeline.claims import claim, is_claimed
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.storage import Location

_NAME = re.compile(r"\.(scratch|work-evaluate)-[0-9a-f]{32}")


@contextmanager
def scratch_folder(run: Run, progress: Progress) -> Iterator[Location]:
    """It is claimed, which tells it from one that a killed command has left."""
    clear_abandoned_scratch(run.folder)
    folder = run.folder / f".scratch-{uuid.uuid4().hex}"
    with claim(folder, run.settings.storage.claim_seconds, progress.note):
        try:
            yield folder
        finally:
            with suppress(TopicTreeError):  # the next command clears the rest
                folder.remove()


def clear_abandoned_scratch(run: Location) -> None:
    with run.explaining("list"):
        paths = run.filesystem.ls(run.path, detail=False)
    for name in filter(_NAME.fullmatch, (path.rstrip("/").rpartition("/")[2] for path in paths)):
        if not is_claimed(run / name):
            (run / name).remove()
