"""`topictree compare`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from topictree.commands.shared import AsJson, Config, Model, Overrides, open_run, show_progress
from topictree.errors import InputError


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
    as_json: AsJson = False,
) -> None:
    """List the topics that stayed, appeared and vanished between two runs."""
    from topictree.models.comparison import USUAL_THRESHOLD, compare_trees
    from topictree.pipeline.node_names import NAMES
    from topictree.pipeline.training.stored import StoredModel

    runs = [open_run(url, config, overrides) for url in (old_run, new_run)]
    olds, news = ({one.manifest.model: one for one in StoredModel.open_some(run.folder, model)} for run in runs)
    comparisons = {}
    for name in [name for name in olds if name in news]:
        tree = news[name].tree()
        comparison = compare_trees(olds[name].tree(), tree, USUAL_THRESHOLD if threshold is None else threshold)
        comparisons[name] = comparison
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
