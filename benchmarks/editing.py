"""Whole commands on arxiv and two workers: the default's training beside `coherent`'s, titles, and each edit."""

import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from benchmarks.corpora import folder_arguments
from topictree import Tree
from topictree.models.tree.titling import titled
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.ingest import term_sample
from topictree.pipeline.placing.columns import ends_of
from topictree.pipeline.placing.placed import placed_files
from topictree.pipeline.placing.titles import TitleSample
from topictree.pipeline.run_folder.corpus import Corpus
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.prepare.prepare import prepare

ROUNDS = 3


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "topictree", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def titling_seconds(source: Path, work: Path, run: Path) -> float:
    """Finding the terms, and titling both trees. One worker does each while the other waits."""
    spent, write = [], term_sample.TermSample.write

    def timed(*arguments):
        started, result = time.perf_counter(), write(*arguments)
        spent.append(time.perf_counter() - started)
        return result

    term_sample.TermSample.write = timed
    prepare(Run.open(str(work / "terms")), [str(source)], InProcess(), Progress(quiet=True))
    folder = Run.open(str(run)).folder
    corpus = Corpus.open(folder)
    for model in StoredModel.open_all(folder):
        tables, started, sample = (
            [file.read_table() for file in placed_files(model)],
            time.perf_counter(),
            TitleSample.of(corpus),
        )
        found = [sample.among(*pair) for pair in zip(tables, corpus.manifest.shards, strict=True)]
        ends = np.hstack([ends_of(table)[rows] for table, (rows, _) in zip(tables, found, strict=True)])
        terms, (own,) = sample.terms(np.hstack([keys for _, keys in found]), ends[None])
        titled(tree := model.tree(), terms, own, tree.rows)
        spent.append(time.perf_counter() - started)
    return sum(spent)


def main() -> None:
    arguments = folder_arguments(__doc__).parse_args()
    source, work = arguments.data / "arxiv", arguments.work / "editing"
    run, workers = work / "run", "--workers=2"
    shutil.rmtree(work, ignore_errors=True)
    whole = seconds("run", source, "--out", run, workers)
    training, coherent = (
        seconds("train", work / preset, "--corpus", run, f"--set=ntsntm.preset={preset}", workers)
        for preset in ("default", "coherent")
    )
    print(f"train: {training:.1f} s, {training / coherent:.2f} of the {coherent:.1f} s of `coherent` (target 1)")
    titles = titling_seconds(source, work, run)
    longer = titles / (whole - titles)
    print(f"titles: {titles:.1f} s of a run of {whole:.1f} s, which they lengthen by {longer:.1%} (target 15%)")

    tree = Tree.load(run, "ntsntm")
    leaves = sorted(tree.leaves, key=lambda node: node.documents or 0)[len(tree.leaves) // 2 :]
    edits = {
        "merge": lambda at: ("merge", leaves[at].id, leaves[at + ROUNDS].id),
        "move": lambda at: ("move", leaves[at].id, "--to", 0),
        "drop": lambda at: ("drop", leaves[at].id),
    }
    for name, edit in edits.items():
        taken = statistics.median(seconds("edit", run, *edit(at), "--model=ntsntm") for at in range(ROUNDS))
        print(f"{name}: {taken:.1f} s, {taken / training:.3f} of training (target 0.1)")
    shutil.copy(run / "ntsntm/edits.yaml", work / "edits.yaml")
    for edit in (("undo", len(edits) * ROUNDS), ("apply", work / "edits.yaml"), ("split", leaves[-1].id)):
        print(f"{edit[0]}: {seconds('edit', run, *edit, '--model=ntsntm'):.1f} s")


if __name__ == "__main__":
    main()
