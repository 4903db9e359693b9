"""`transform`, `predict`, `place` and `infer`: from whatever the Python API is given to the infer stage."""

import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pyarrow as pa

from topictree.api.handover import handed_over, is_small
from topictree.api.workplace import Home, Workplace, warn
from topictree.pipeline.given import is_dask_frame, is_matrix, urls_in
from topictree.pipeline.inference.destination import result_parts
from topictree.pipeline.inference.infer import ONLY_FOR_TRAINING, infer
from topictree.pipeline.inference.summary import InferSummary
from topictree.pipeline.scratch import scratch_folder
from topictree.pipeline.storage import Location

_TOKENS_THAT_SHOW_STALENESS = 10_000


def infer_into(
    home: Home,
    data: Any,
    reading: Mapping[str, Any],
    settings: Mapping[str, Any],
    out: str,
    overwrite: bool,
    workplace: Workplace,
) -> InferSummary:
    own = {key: value for key, value in home.run.given.items() if key not in ONLY_FOR_TRAINING}
    home = replace(home, run=replace(home.run, given=own))
    if is_matrix(data) and "vocabulary" not in reading:
        reading = {**reading, "vocabulary": home.model.words()}
    with _scratch(home, data, workplace) as folder:
        run, sources = handed_over(
            data, None, reading, lambda more: home.reopened({**settings, **more}, ONLY_FOR_TRAINING), folder
        )
        # Spooled files are named by their content, in a folder that differs each time.
        described = json.dumps([sources, run.settings.corpus.chosen()], ensure_ascii=False)
        content_id = None if urls_in(data) else described.replace(folder.url, "")
        small = is_small(run, sources)
        # Starting workers, or reaching them, would take longer than placing a few documents.
        if _is_here(data) and (small or workplace.workers is None):
            workplace = replace(workplace, workers=0, client=None)
        with workplace.cluster(small) as cluster:
            target, progress = run.locate(out), workplace.progress()
            summary = infer(run, home.model, sources, target, cluster, progress, overwrite, content_id)
    is_stale = summary.is_stale and summary.tokens >= _TOKENS_THAT_SHOW_STALENESS
    notes = summary.notes if summary.documents or urls_in(data) else []  # an empty list is no empty file
    for note in notes + [summary.unknown_words()] * is_stale:
        warn(note)
    return summary


def placed(
    home: Home, data: Any, reading: Mapping[str, Any], settings: Mapping[str, Any], workplace: Workplace
) -> Iterator[pa.Table]:
    with _scratch(home, data, workplace) as folder:
        # Rows must line up with the input, so a broken record is skipped only if this very call asks for that.
        infer_into(home, data, {"on_error": "fail", **reading}, settings, folder.url, False, workplace)
        yield from (file.read_table() for file in result_parts(folder))


def _is_here(data: Any) -> bool:
    return not urls_in(data) and not is_dask_frame(data)


@contextmanager
def _scratch(home: Home, data: Any, workplace: Workplace) -> Iterator[Location]:
    """Workers on other machines can see the store that holds the model, but not this machine's temporary folder."""
    if _is_here(data) or home.run.folder.is_local:
        with tempfile.TemporaryDirectory(prefix="topictree-") as path:
            yield Location.of(path)
    else:
        with scratch_folder(home.run, workplace.progress()) as folder:
            yield folder
