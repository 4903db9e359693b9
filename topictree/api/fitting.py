"""`fit`: from whatever the Python API is given to the prepare and train stages."""

import os
from collections.abc import Mapping
from typing import Any

from topictree.api.handover import handed_over, is_small, plain
from topictree.api.workplace import Home, Path, ScratchFolder, Workplace
from topictree.errors import InputError
from topictree.pipeline.corpus.prepare import prepare
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.given import urls_in
from topictree.pipeline.run import Run
from topictree.pipeline.training.stored import StoredModel
from topictree.pipeline.training.train import train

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
    # Unlike a command, an estimator takes no settings from earlier fits: its parameters alone decide.
    decided = (name, "seed", "corpus", "documents")

    def opened(more: Mapping[str, Any]) -> Run:
        return Run.open(folder, plain(config), plain({**settings, **more}), forgetting=decided)

    run, urls = opened({}), urls_in(data) or []
    corpus_run = run.locate(urls[0]) if len(urls) == 1 else None
    if corpus_run is not None and Corpus.find(corpus_run):
        if labels is not None or reading:
            raise InputError(f"{corpus_run} is prepared already, so it takes no labels or corpus settings.")
        prepared_with = Run.open(corpus_run.url, overrides={"storage.options": run.settings.storage.options}).given
        run, sources = opened({key: value for key, value in prepared_with.items() if key.startswith("corpus.")}), urls
    else:
        corpus_run = None
        run, sources = handed_over(data, labels, reading, opened, run.folder / _GIVEN_DATA)

    progress = workplace.progress()
    with workplace.cluster(is_small(run, sources)) as cluster:
        if corpus_run is None:
            for line in prepare(run, sources, cluster, progress).as_text().splitlines():
                progress.note(line)
        train(run, name, cluster, progress, corpus_run, None if init_from is None else run.locate(os.fspath(init_from)))
    return Home(run, StoredModel.open(run.folder, name), scratch)
