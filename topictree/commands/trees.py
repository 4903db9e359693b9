"""The commands that work on trained trees. Only a comparison of large runs needs a cluster."""

import json
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Annotated

import typer

from topictree.commands.shared import (
    AsJson,
    Config,
    Model,
    OneModel,
    Overrides,
    Overwrite,
    RunFolder,
    Scheduler,
    Workers,
    open_run,
    show_progress,
)
from topictree.errors import InputError

if TYPE_CHECKING:
    from topictree.pipeline.run_folder.run import Run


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
    from topictree.pipeline.run_folder.model import StoredModel

    stored = StoredModel.open_some(run.folder, model)
    for one in stored:
        if complaint := one.staleness(run):
            show_progress().warn(complaint.cause, complaint.cure)
    trees = {one.manifest.model: one.tree() for one in stored}
    if as_json:
        print(json.dumps({name: tree.to_json() for name, tree in trees.items()}, indent=2))
    else:
        print("\n\n".join("\n".join([name, *tree.outline(words, depth)]) for name, tree in trees.items()))


def export(
    folder: RunFolder,
    out: Annotated[str, typer.Option("--out", metavar="FILE", help="Its ending, .json, .csv or .dot, is the format.")],
    model: OneModel = None,
    overwrite: Overwrite = False,
    config: Config = None,
    overrides: Overrides = None,
) -> None:
    """Write a tree, with your names for its nodes, as JSON, as CSV or for Graphviz."""
    from topictree.pipeline.run_folder.exporting import export_tree
    from topictree.pipeline.run_folder.model import StoredModel

    run = open_run(folder, config, overrides)
    export_tree(StoredModel.choose(run.folder, model).tree(), run.locate(out), overwrite=overwrite)


def compare(
    old_run: Annotated[str, typer.Argument(metavar="OLD_RUN", help="The earlier run folder.")],
    new_run: Annotated[str, typer.Argument(metavar="NEW_RUN", help="The later one.")],
    model: Annotated[Model | None, typer.Option(help="By default, every model that both hold.")] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="X", help="The least similarity of a match, up to 1; by default 0.4.")
    ] = None,
    copy_names: Annotated[bool, typer.Option("--copy-names", help="Give topics that stayed their old names.")] = False,
    config: Config = None,
    overrides: Overrides = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    as_json: AsJson = False,
) -> None:
    """List the topics that stayed, appeared and vanished between two runs, and how far they agree on documents."""
    from topictree.models.tree.comparison import USUAL_THRESHOLD, compare_trees
    from topictree.pipeline.cluster.cluster import Cluster, InProcess
    from topictree.pipeline.placing.agreement import needs_cluster, shared_documents
    from topictree.pipeline.run_folder.model import StoredModel
    from topictree.pipeline.run_folder.tree import NAMES

    runs = [open_run(url, config, overrides) for url in (old_run, new_run)]
    olds, news = ({one.manifest.model: one for one in StoredModel.open_some(run.folder, model)} for run in runs)
    comparisons = {}
    pairs = {name: (olds[name], news[name]) for name in olds if name in news}
    is_clustered = workers or scheduler or any(map(needs_cluster, pairs.values()))
    with Cluster(workers, scheduler) if is_clustered else InProcess() as cluster:
        for name, (old, new) in pairs.items():
            topics = compare_trees(old.tree(), new.tree(), USUAL_THRESHOLD if threshold is None else threshold)
            agreement = shared_documents(old, new, cluster, runs[1].settings.cluster, show_progress())
            comparisons[name] = replace(topics, agreement=agreement)
    for name, comparison in comparisons.items():
        names = {match.new.id: match.old.name for match in comparison.stayed if match.old.name and not match.new.name}
        if copy_names and names:
            news[name].rename(names, runs[1], show_progress())
            show_progress().note(f"Names copied to {news[name].folder / NAMES}: {len(names)}.")
    if not comparisons:
        raise InputError(
            f"One run holds only {min(olds)} and the other only {min(news)}. Train the same model in both."
        )
    if as_json:
        print(json.dumps({name: asdict(comparison) for name, comparison in comparisons.items()}, indent=2))
    else:
        print("\n\n".join(f"{name}: {comparison.as_text()}" for name, comparison in comparisons.items()))


def restore(folder: RunFolder, model: OneModel = None, config: Config = None, overrides: Overrides = None) -> None:
    """Bring back the model that training replaced, with its names and settings. The present one takes its place."""
    from topictree.pipeline.run_folder.copying import restore_model

    restored = restore_model(open_run(folder, config, overrides), model, show_progress()).manifest
    print(f"{restored.model}: restored {restored.model_id}.")
