"""The commands that run stages on the cluster."""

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
from topictree.commands.trees import print_trees
from topictree.models.core.text import printable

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
    from topictree.pipeline.stages.prepare.prepare import prepare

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
    from topictree.pipeline.run_folder.run import sections_of_model
    from topictree.pipeline.stages.train.train import train

    opened = open_run(folder, config, overrides, seed, sections_of_model(model.value))
    note_unstored(opened, "train")
    corpus_run, old_run = (None if url is None else opened.locate(url) for url in (corpus, init_from))
    with open_cluster(workers, scheduler) as cluster:
        print_summary(train(opened, model.value, cluster, show_progress(), corpus_run, old_run), as_json)


def evaluate(
    folder: RunFolder,
    topics: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="Score these word lists instead, and store nothing: text, CSV or JSON; repeatable."
        ),
    ] = None,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Score the trained trees, into metrics.json, or any other tool's topics."""
    from topictree.pipeline.stages.evaluate.evaluate import evaluate, evaluate_word_lists
    from topictree.pipeline.stages.evaluate.topic_files.read import read_word_lists
    from topictree.pipeline.storage.stores import without_credentials

    opened = open_run(folder, config, overrides, seed, ("evaluate.",))
    note_unstored(opened, "evaluate")
    lists = {without_credentials(url): read_word_lists(opened.locate(url)) for url in topics or []}
    with open_cluster(workers, scheduler) as cluster:
        if lists:
            print_summary(evaluate_word_lists(opened, lists, cluster, show_progress()), as_json)
        else:
            print_summary(evaluate(opened, cluster, show_progress()), as_json)


def report(
    folder: RunFolder,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Write report.html: one offline page to explore the trees."""
    from topictree.pipeline.stages.report.report import report

    opened = open_run(folder, config, overrides, seed, ("report.",))
    note_unstored(opened, "report")
    with open_cluster(workers, scheduler) as cluster:
        print_summary(report(opened, cluster, show_progress()), as_json)


def infer(
    folder: RunFolder,
    sources: Sources,
    out: Annotated[str, typer.Option("--out", metavar="DIR", help="The folder for the results: a path or a URL.")],
    model: OneModel = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace another job's results in DIR.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Place new documents in a trained tree, and with TREE-LAD label them, into Parquet files."""
    from topictree.pipeline.run_folder.model import StoredModel
    from topictree.pipeline.run_folder.run import Run
    from topictree.pipeline.stages.infer.infer import ONLY_FOR_TRAINING, infer

    run = Run.open(folder, config, overrides or [], ONLY_FOR_TRAINING, replacing=())  # nothing here draws on the seed
    stored = StoredModel.choose(run.folder, model)
    run, target = stored.as_trained(run), run.locate(out)
    with open_cluster(workers, scheduler) as cluster:
        print_summary(infer(run, stored, sources, target, cluster, show_progress(), overwrite), as_json)
    if not as_json:
        print(printable(f"Results, as Parquet: {target}"))
