"""`transform`, `predict`, `place` and `infer`: from whatever the Python API is given to the infer stage."""

import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow as pa

from topictree.api.backend import Backend, FittedRun, warn
from topictree.api.handover import handed_over, is_small
from topictree.api.in_memory import is_dask_frame, is_matrix, urls_in
from topictree.errors import InputError
from topictree.pipeline.run_folder.writing import scratch_folder
from topictree.pipeline.stages.infer.destination import PARTS, result_parts
from topictree.pipeline.stages.infer.infer import ONLY_FOR_TRAINING, InferSummary, infer
from topictree.pipeline.storage.location import Location

_CHANCE_IN_ONE_TOKEN = 1.5
"""Three standard errors of a share, at most. A short text has a few unknown words by chance alone."""


def infer_into(
    fitted: FittedRun,
    data: Any,
    reading: Mapping[str, Any],
    settings: Mapping[str, Any],
    out: str,
    overwrite: bool,
    backend: Backend,
) -> InferSummary:
    own = {key: value for key, value in fitted.run.user_settings.items() if key not in ONLY_FOR_TRAINING}
    fitted = replace(fitted, run=replace(fitted.run, user_settings=own))
    if is_matrix(data) and "vocabulary" not in reading:
        reading = {**reading, "vocabulary": fitted.model.words()}
    with _scratch(fitted, data, backend) as folder:
        run, sources = handed_over(
            data, None, reading, lambda more: fitted.reopened({**settings, **more}, ONLY_FOR_TRAINING), folder
        )
        # Spooled files are named by their content, in a folder that differs each time.
        described = json.dumps([sources, run.settings.corpus.chosen()], ensure_ascii=False)
        content_id = None if urls_in(data) else described.replace(folder.url, "")
        small = is_small(run, sources)
        # Starting workers, or reaching them, would take longer than placing a few documents.
        if _is_here(data) and (small or backend.workers is None):
            backend = replace(backend, workers=0, client=None)
        with backend.cluster(small) as cluster:
            target, progress = run.locate(out), backend.progress()
            summary = infer(run, fitted.model, sources, target, cluster, progress, overwrite, content_id)
    excess = summary.unknown_share - (summary.training_unknown_share or 0)
    is_stale = summary.is_stale and excess * summary.tokens**0.5 > _CHANCE_IN_ONE_TOKEN
    notes = summary.notes if summary.documents or urls_in(data) else []  # an empty list is no empty file
    for note in notes + [summary.unknown_words()] * is_stale:
        warn(note)
    return summary


def placed(
    fitted: FittedRun, data: Any, reading: Mapping[str, Any], settings: Mapping[str, Any], backend: Backend, parts: bool
) -> Iterator[pa.Table]:
    with _scratch(fitted, data, backend) as folder:
        # Rows must line up with the input, so a broken record is skipped only if this very call asks for that.
        summary = infer_into(fitted, data, {"on_error": "fail", **reading}, settings, folder.url, False, backend)
        files = result_parts(folder, PARTS if parts else "")
        if summary.documents and not files:
            raise InputError("The documents are not cut into parts. Give chunk_words too.")
        yield from (file.read_table() for file in files)


def as_frame(tables: Iterable[pa.Table], data: Any) -> pd.DataFrame:
    """With the index of pandas input, unless a filter has left some of its rows out."""
    frames = [rows.to_pandas() for rows in tables]
    frame = pd.concat(frames, ignore_index=True) if frames else pd.DataFrame()
    return (
        frame.set_axis(data.index) if isinstance(data, pd.DataFrame | pd.Series) and len(data) == len(frame) else frame
    )


def _is_here(data: Any) -> bool:
    return not urls_in(data) and not is_dask_frame(data)


@contextmanager
def _scratch(fitted: FittedRun, data: Any, backend: Backend) -> Iterator[Location]:
    """Workers on other machines can see the store that holds the model, but not this machine's temporary folder."""
    if _is_here(data) or fitted.run.folder.is_local:
        with tempfile.TemporaryDirectory(prefix="topictree-") as path:
            yield Location.of(path)
    else:
        with scratch_folder(fitted.run, backend.progress()) as folder:
            yield folder
