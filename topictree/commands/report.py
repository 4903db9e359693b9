"""`topictree report`."""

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
    from topictree.pipeline.report.report import report

    opened = open_run(folder, config, overrides, seed, ("report.",))
    note_unstored(opened, "report")
    with open_cluster(workers, scheduler) as cluster:
        print_summary(report(opened, cluster, show_progress()), as_json)
