"""`fit`: from whatever the Python API is given to the prepare and train stages."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

from topictree.api.handover import handed_over, is_small, plain
from topictree.api.workplace import Home, Path, ScratchFolder, Workplace, decided_by
from topictree.errors import InputError
from topictree.pipeline.corpus.prepare import prepare
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.corpus.text.language import KEPT_STOP_WORDS
from topictree.pipeline.given import urls_in
from topictree.pipeline.run import Run
from topictree.pipeline.storage import Location
from topictree.pipeline.training.stored import StoredModel
from topictree.pipeline.training.train import train
from topictree.pipeline.writing import writing

_GIVEN_DATA = "given-data"


def fit(
    name: str,
    data: Any,
    labels: Any,
    reading: Mapping[str, Any],
    settings: Mapping[str, Any],
    config: Path | None,
    out: Path | None,
    init_from: Path | None,
    workplace: Workplace,
) -> Home:
    scratch = ScratchFolder() if out is None else None
    folder = scratch.path if scratch else os.fspath(out or ".")

    def opened(more: Mapping[str, Any]) -> Run:
        return Run.open(
            folder, plain(config), plain({**settings, **more}), forgetting=(*decided_by(name), "evaluate.", "report.")
        )

    run, progress = opened({}), workplace.progress()
    with writing(run, progress):
        if corpus_run := _prepared_run(run, data):
            run, sources = opened(_settings_of_prepared(run, corpus_run, labels, reading)), [corpus_run.url]
        else:
            run, sources = handed_over(data, labels, reading, opened, run.folder / _GIVEN_DATA)
        with workplace.cluster(is_small(run, sources)) as cluster:
            if corpus_run is None:
                prepared = prepare(run, sources, cluster, progress)
                for line in prepared.as_text().splitlines():
                    progress.note(line)
                for note in prepared.notes:
                    if note.startswith(KEPT_STOP_WORDS) and not workplace.verbose:
                        warnings.warn(note, stacklevel=3)
            earlier = None if init_from is None else run.locate(os.fspath(init_from))
            train(run, name, cluster, progress, corpus_run, earlier)
    for other in StoredModel.open_all(run.folder):
        if other.find_corpus(run) is None:
            warnings.warn(f"{other.folder} has lost its corpus. Give each corpus its own `out`.", stacklevel=3)
    return Home(run, StoredModel.open(run.folder, name), scratch)


def _prepared_run(run: Run, data: Any) -> Location | None:
    urls = urls_in(data) or []
    return run.locate(urls[0]) if len(urls) == 1 and Corpus.find(run.locate(urls[0])) else None


def _settings_of_prepared(run: Run, corpus_run: Location, labels: Any, reading: Mapping[str, Any]) -> dict[str, Any]:
    prepared = Run.open(corpus_run.url, overrides={"storage.options": run.settings.storage.options})
    asked = (key.removeprefix("corpus.") for key in run.given if key.startswith("corpus."))
    differs = any(getattr(run.settings.corpus, key) != getattr(prepared.settings.corpus, key) for key in asked)
    if labels is not None or reading or differs:
        raise InputError(f"{corpus_run} is prepared already, so it takes no labels or other corpus settings.")
    return {key: value for key, value in prepared.given.items() if key.startswith("corpus.")}
