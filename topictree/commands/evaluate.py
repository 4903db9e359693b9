"""`topictree evaluate`."""

from topictree.commands.shared import (
    AsJson,
    Config,
    Overrides,
    RunFolder,
    Scheduler,
    Seed,
    Workers,
    open_cluster,
    open_run,
    print_summary,
    show_progress,
)


def evaluate(
    folder: RunFolder,
    config: Config = None,
    overrides: Overrides = None,
    seed: Seed = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """Score the trained trees, into metrics.json."""
    from topictree.pipeline.evaluation.evaluate import evaluate

    opened = open_run(folder, config, overrides, seed)
    with open_cluster(workers, scheduler) as cluster:
        print_summary(evaluate(opened, cluster, show_progress()), as_json)
