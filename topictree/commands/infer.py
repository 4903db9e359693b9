"""`topictree infer`."""

from typing import Annotated

import typer

from topictree.commands.shared import (
    AsJson,
    Config,
    OneModel,
    Overrides,
    RunFolder,
    Scheduler,
    Seed,
    Sources,
    Workers,
    open_cluster,
    print_summary,
    show_progress,
)
from topictree.models.text import printable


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
    from topictree.pipeline.inference.infer import ONLY_FOR_TRAINING, infer
    from topictree.pipeline.run import Run
    from topictree.pipeline.training.stored import StoredModel

    run = Run.open(folder, config, overrides or [], ONLY_FOR_TRAINING, replacing=())  # nothing here draws on the seed
    stored = StoredModel.choose(run.folder, model)
    run, target = stored.as_trained(run), run.locate(out)
    with open_cluster(workers, scheduler) as cluster:
        print_summary(infer(run, stored, sources, target, cluster, show_progress(), overwrite), as_json)
    if not as_json:
        print(printable(f"Results, as Parquet: {target}"))
