"""The flags that commands share, and the objects that they stand for."""

import json
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from topictree.pipeline.cluster.cluster import Cluster
    from topictree.pipeline.cluster.progress import Progress
    from topictree.pipeline.run_folder.run import Run


class Model(StrEnum):
    ntsntm = "ntsntm"
    treelad = "treelad"


Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Paths, globs, folders or fsspec URLs.")]
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="The run folder: a path or an fsspec URL.")]
Out = Annotated[str, typer.Option("--out", metavar="RUN", help="The run folder: a path or an fsspec URL.")]
Config = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="YAML settings; they replace the stage's earlier ones.")
]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.")]
Seed = Annotated[int | None, typer.Option("--seed", metavar="N", help="Seeds training.")]
Workers = Annotated[
    int | None, typer.Option("--workers", metavar="N", min=1, help="Local worker processes; by default one a core.")
]
Scheduler = Annotated[str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Join this Dask cluster.")]
OneModel = Annotated[Model | None, typer.Option(help="Needed if the run holds both.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what something else has written there.")]
Dry = Annotated[bool, typer.Option("--dry-run", help="Show what would be read and redone, and write nothing.")]


def open_run(
    folder: str,
    config: str | None,
    overrides: list[str] | None,
    seed: int | None = None,
    replacing: tuple[str, ...] = (),
) -> "Run":
    """`replacing` has the sections of the stages that the command runs, which a settings file gives afresh."""
    from topictree.pipeline.run_folder.run import Run

    return Run.open(folder, config, [*(overrides or []), *([] if seed is None else [f"seed={seed}"])], (), replacing)


def note_unstored(run: "Run", stage: str) -> None:
    stored = run.settings_to_store(stage)
    if unstored := [key for key, value in run.user_settings.items() if key not in stored or stored[key] != value]:
        show_progress().warn(f"{stage} does not store, or redo, what earlier stages decided: {', '.join(unstored)}.")


def open_cluster(workers: int | None, scheduler: str | None) -> "Cluster":
    from topictree.pipeline.cluster.cluster import Cluster

    return Cluster(workers, scheduler)


def show_progress() -> "Progress":
    from topictree.pipeline.cluster.progress import Progress

    return Progress()


def print_summary(summary: Any, as_json: bool) -> None:
    print(json.dumps(asdict(summary), indent=2) if as_json else summary.as_text())
