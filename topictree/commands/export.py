"""`topictree export`."""

from typing import Annotated

import typer

from topictree.commands.shared import Config, OneModel, Overrides, Overwrite, RunFolder, open_run


def export(
    folder: RunFolder,
    out: Annotated[str, typer.Option("--out", metavar="FILE", help="Its ending, .json, .csv or .dot, is the format.")],
    model: OneModel = None,
    overwrite: Overwrite = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write a tree, with your names for its nodes, as JSON, as CSV or for Graphviz."""
    from topictree.pipeline.exporting import export_tree
    from topictree.pipeline.training.stored import StoredModel

    run = open_run(folder, config, overrides)
    export_tree(StoredModel.choose(run.folder, model).tree(), run.locate(out), overwrite=overwrite)
