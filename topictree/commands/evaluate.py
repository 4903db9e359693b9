"""`topictree evaluate`."""

from typing import Annotated

import typer

from topictree.commands.shared import (
    AsJson,
    Config,
    Overrides,
    RunFolder,
    Scheduler,
    Seed,
    Workers,
    note_unstored,
    open_cluster,
    open_run,
    print_summary,
    show_progress,
)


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
    from topictree.pipeline.evaluation.evaluate import evaluate, evaluate_word_lists
    from topictree.pipeline.evaluation.topic_files.read import read_word_lists
    from topictree.pipeline.stores import without_credentials

    opened = open_run(folder, config, overrides, seed, ("evaluate.",))
    note_unstored(opened, "evaluate")
    lists = {without_credentials(url): read_word_lists(opened.locate(url)) for url in topics or []}
    with open_cluster(workers, scheduler) as cluster:
        if lists:
            print_summary(evaluate_word_lists(opened, lists, cluster, show_progress()), as_json)
        else:
            print_summary(evaluate(opened, cluster, show_progress()), as_json)
