"""The commands that make a tree."""

from typing import Annotated

import typer

from topictree.commands.shared import (
    AsJson,
    Config,
    Dry,
    Model,
    OneModel,
    Out,
    Overrides,
    RunFolder,
    Scheduler,
    Seed,
    Sources,
    Workers,
    note_unstored,
    open_cluster,
    open_run,
    print_summary,
    show_progress,
)
from topictree.commands.show import print_trees

_EVERY_SECTION = ("",)


def demo(
    out: Out = "topictree-demo",
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole job on the docstrings of scipy, numpy, torch, dask and pyarrow, and print both trees."""
    from topictree.pipeline.demo import run_demo

    opened, progress = open_run(out, config, overrides, seed, _EVERY_SECTION), show_progress()
    with open_cluster(workers, scheduler) as cluster:
        summary = run_demo(opened, cluster, progress)
    if not as_json:
        print_trees(opened, None, words=7)
        print()
    print_summary(summary, as_json)


def run(
    sources: Sources,
    out: Out,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    dry: Dry = False,
    as_json: AsJson = False,
) -> None:
    """Prepare, train, evaluate and report. TREE-LAD is trained too when documents have labels."""
    from topictree.pipeline.job import dry_run, run_job

    opened = open_run(out, config, overrides, seed, _EVERY_SECTION)
    with open_cluster(workers, scheduler) as cluster:
        print_summary(dry_run(opened, sources) if dry else run_job(opened, sources, cluster, show_progress()), as_json)


def prepare(
    sources: Sources,
    out: Out,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    dry: Dry = False,
    as_json: AsJson = False,
) -> None:
    """Turn raw documents into bag-of-words shards."""
    from topictree.pipeline.corpus.prepare import prepare

    opened = open_run(out, config, overrides, seed, ("corpus.",))
    if dry:
        from topictree.pipeline.job import dry_run

        print_summary(dry_run(opened, sources, prepare_only=True), as_json)
        return
    with open_cluster(workers, scheduler) as cluster:
        print_summary(prepare(opened, sources, cluster, show_progress()), as_json)


def train(
    folder: RunFolder,
    model: Annotated[Model, typer.Option(help="The model to train.")] = Model.ntsntm,
    corpus: Annotated[str | None, typer.Option(metavar="OTHER_RUN", help="Train on that run's shards.")] = None,
    init_from: Annotated[
        str | None, typer.Option(metavar="OLD_RUN", help="Start nTSNTM from that run's, matching words by spelling.")
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Train one model on prepared shards, and place every document in its tree."""
    from topictree.pipeline.run import sections_of_model
    from topictree.pipeline.training.train import train

    opened = open_run(folder, config, overrides, seed, sections_of_model(model.value))
    note_unstored(opened, "train")
    corpus_run, old_run = (None if url is None else opened.locate(url) for url in (corpus, init_from))
    with open_cluster(workers, scheduler) as cluster:
        print_summary(train(opened, model.value, cluster, show_progress(), corpus_run, old_run), as_json)


def restore(folder: RunFolder, model: OneModel = None, config: Config = None, overrides: Overrides = None) -> None:
    """Bring back the model that training replaced, with its names and settings. The present one takes its place."""
    from topictree.pipeline.copying import restore_model

    restored = restore_model(open_run(folder, config, overrides), model, show_progress()).manifest
    print(f"{restored.model}: restored {restored.model_id}.")
