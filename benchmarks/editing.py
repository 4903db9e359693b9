"""Whole commands on arxiv and two workers: the default's training beside `coherent`'s, and each edit."""

import shutil
import statistics
import subprocess
import sys
import time

from benchmarks.corpora import folder_arguments
from topictree import Tree

ROUNDS = 3


def seconds(*arguments: object) -> float:
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "topictree", *map(str, arguments)], check=True, capture_output=True)
    return time.perf_counter() - started


def main() -> None:
    arguments = folder_arguments(__doc__).parse_args()
    source, work = arguments.data / "arxiv", arguments.work / "editing"
    run, workers = work / "run", "--workers=2"
    shutil.rmtree(work, ignore_errors=True)
    seconds("run", source, "--out", run, workers)
    training, coherent = (
        seconds("train", work / preset, "--corpus", run, f"--set=ntsntm.preset={preset}", workers)
        for preset in ("default", "coherent")
    )
    print(f"train: {training:.1f} s, {training / coherent:.2f} of the {coherent:.1f} s of `coherent` (target 1)")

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
