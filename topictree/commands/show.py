"""`topictree show`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from topictree.commands.shared import (
    AsJson,
    Config,
    Model,
    Overrides,
    RunFolder,
    open_run,
    show_progress,
)

if TYPE_CHECKING:
    from topictree.pipeline.run import Run


def show(
    folder: RunFolder,
    model: Annotated[Model | None, typer.Option(help="By default, every trained model.")] = None,
    words: Annotated[int, typer.Option(metavar="N", min=0, help="Words for each node.")] = 8,
    depth: Annotated[int | None, typer.Option(metavar="N", min=0, help="The deepest level; the root is 0.")] = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Print a tree: each node's id, its branch's share of all tokens, its label and its likeliest words."""
    print_trees(open_run(folder, config, overrides), model, words, depth, as_json)


def print_trees(run: "Run", model: Model | None, words: int, depth: int | None = None, as_json: bool = False) -> None:
    from topictree.pipeline.training.stored import StoredModel

    stored = StoredModel.open_some(run.folder, model)
    for one in stored:
        if complaint := one.staleness(run):
            show_progress().warn(complaint.cause, complaint.cure)
    trees = {one.manifest.model: one.tree() for one in stored}
    if as_json:
        print(json.dumps({name: tree.to_json() for name, tree in trees.items()}, indent=2))
    else:
        print("\n\n".join("\n".join([name, *tree.outline(words, depth)]) for name, tree in trees.items()))
