"""The command line. Each command imports its stage when it runs, so that `--help` is quick."""

import json
import sys
from dataclasses import asdict
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from topictree.errors import InputError, TopicTreeError
from topictree.models.text import printable

if TYPE_CHECKING:
    from topictree.pipeline.cluster import Cluster
    from topictree.pipeline.progress import Progress
    from topictree.pipeline.run import Run

app = typer.Typer(
    help="Find the hierarchy of topics in a large corpus.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, credentials among them
)


class Model(StrEnum):
    ntsntm = "ntsntm"
    treelad = "treelad"


Sources = Annotated[list[str], typer.Argument(metavar="SOURCE...", help="Paths, globs, folders or fsspec URLs.")]
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="The run folder: a path or an fsspec URL.")]
Out = Annotated[str, typer.Option("--out", metavar="RUN", help="The run folder: a path or an fsspec URL.")]
Config = Annotated[
    str | None, typer.Option("--config", metavar="FILE", help="YAML settings; they replace the folder's earlier ones.")
]
Overrides = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="One setting; repeatable.")]
Seed = Annotated[int | None, typer.Option("--seed", metavar="N", help="Seeds training.")]
Workers = Annotated[
    int | None, typer.Option("--workers", metavar="N", min=1, help="Local worker processes; by default one a core.")
]
Scheduler = Annotated[str | None, typer.Option("--scheduler", metavar="ADDRESS", help="Join this Dask cluster.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Dry = Annotated[bool, typer.Option("--dry-run", help="Show what would be read and redone, and write nothing.")]


@app.command()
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
    from topictree.pipeline.demo import write_demo_corpus
    from topictree.pipeline.job import run_job

    opened, progress = _open(out, config, overrides, seed), _progress()
    with _cluster(workers, scheduler) as cluster:
        summary = run_job(opened, write_demo_corpus(opened.folder, cluster, progress), cluster, progress)
    if not as_json:
        _print_trees(opened, None, words=7)
        print()
    _print(summary, as_json)


@app.command()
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
    """Prepare, train and evaluate. TREE-LAD is trained too when documents have labels."""
    from topictree.pipeline.job import dry_run, run_job

    opened = _open(out, config, overrides, seed)
    with _cluster(workers, scheduler) as cluster:
        _print(dry_run(opened, sources) if dry else run_job(opened, sources, cluster, _progress()), as_json)


@app.command()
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
    from topictree.pipeline.corpus.prepare import prepare

    opened = _open(out, config, overrides, seed)
    if dry:
        from topictree.pipeline.job import dry_run

        _print(dry_run(opened, sources, prepare_only=True), as_json)
        return
    with _cluster(workers, scheduler) as cluster:
        _print(prepare(opened, sources, cluster, _progress()), as_json)


@app.command()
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
    from topictree.pipeline.training.train import train

    opened = _open(folder, config, overrides, seed)
    corpus_run, old_run = (None if url is None else opened.locate(url) for url in (corpus, init_from))
    with _cluster(workers, scheduler) as cluster:
        _print(train(opened, model.value, cluster, _progress(), corpus_run, old_run), as_json)


@app.command()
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

    opened = _open(folder, config, overrides, seed)
    with _cluster(workers, scheduler) as cluster:
        _print(evaluate(opened, cluster, _progress()), as_json)


@app.command()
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
    _print_trees(_open(folder, config, overrides, None), model, words, depth, as_json)


def _open(folder: str, config: str | None, overrides: list[str] | None, seed: int | None) -> "Run":
    from topictree.pipeline.run import Run

    return Run.open(folder, config, [*(overrides or []), *([] if seed is None else [f"seed={seed}"])])


def _cluster(workers: int | None, scheduler: str | None) -> "Cluster":
    from topictree.pipeline.cluster import Cluster

    return Cluster(workers, scheduler)


def _progress() -> "Progress":
    from topictree.pipeline.progress import Progress

    return Progress()


def _print(summary: Any, as_json: bool) -> None:
    print(json.dumps(asdict(summary), indent=2) if as_json else summary.as_text())


def _print_trees(run: "Run", model: Model | None, words: int, depth: int | None = None, as_json: bool = False) -> None:
    from topictree.pipeline.training.stored import StoredModel

    stored = StoredModel.open_all(run.folder) if model is None else [StoredModel.open(run.folder, model.value)]
    for one in stored:
        try:
            one.corpus(run)
        except InputError as complaint:
            if (run.folder / "corpus").exists():  # a model copied on its own is not stale
                _progress().note(f"Warning: {complaint}")
    trees = {one.manifest.model: one.tree() for one in stored}
    if as_json:
        print(json.dumps({name: tree.to_json() for name, tree in trees.items()}, indent=2))
    else:
        print("\n\n".join("\n".join([name, *tree.outline(words, depth)]) for name, tree in trees.items()))


def main() -> None:
    # A terminal or pipe that is not UTF-8 gets escapes instead of a crash.
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="topictree")
    except TopicTreeError as error:
        print(f"topictree: {printable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
