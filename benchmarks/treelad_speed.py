"""Time TREE-LAD beside tomotopy's Labeled LDA on one core, and on one worker beside two."""

import shutil
import statistics
import time
from collections.abc import Callable, Iterator
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import tomotopy

from benchmarks import commands
from benchmarks.corpora import folder_arguments, prepared
from benchmarks.timeline import Timeline
from benchmarks.treelad_quality import DEFAULT, Labelled, labelled, trained
from topictree.models.core.arrays import best_first
from topictree.models.core.documents import Documents
from topictree.models.treelad.sampler import Sampler
from topictree.models.treelad.settings import TreeLADSettings
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.run_folder.corpus import Corpus
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.settings.sections import DocumentSettings
from topictree.pipeline.stages.train.train import train

ROUNDS = 5
WARM_SWEEPS = 6
PEER_DOCUMENTS = 100


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def as_words(corpus: Labelled, documents: Documents) -> Iterator[list[str]]:
    words = np.array(corpus.loaded.words, object)
    for start, stop in pairwise(documents.word_starts):
        yield np.repeat(words[documents.word_ids[start:stop]], documents.counts[start:stop]).tolist()


def compare(title: str, rates: list[tuple[float, float]]) -> None:
    """The peer re-estimates its prior every tenth sweep, which the whole counts and the median round does not."""
    ours, peers = map(statistics.harmonic_mean, zip(*rates, strict=True))
    median = statistics.median(own / peer for own, peer in rates)
    print(f"{title}: {ours:,.0f} against {peers:,.0f}: {ours / peers:.1f} times; {median:.1f} in the median round")


def beside_tomotopy(corpus: Labelled) -> None:
    documents, peer = corpus.loaded.splits["train"], tomotopy.LLDAModel(seed=0)
    for words, (start, stop) in zip(as_words(corpus, documents), pairwise(documents.label_starts), strict=True):
        peer.add_doc(words, [corpus.labels[label] for label in documents.label_ids[start:stop]])
    sampler, numbers = Sampler(corpus.loaded.rank(), corpus.tree(), len(corpus.loaded.words), DEFAULT, 0), count(1)

    def two_sweeps() -> None:
        for keep in (False, True):
            sampler.sweep(next(numbers), keep)

    sampler.settle(0)
    for _ in range(WARM_SWEEPS // 2):
        two_sweeps()
    peer.train(WARM_SWEEPS, workers=1)
    tokens = 2 * int(documents.counts.sum())
    rates = [(tokens / seconds(two_sweeps), tokens / seconds(lambda: peer.train(2, workers=1))) for _ in range(ROUNDS)]
    compare(f"{corpus.name}, tokens a second", rates)

    model = trained(corpus, TreeLADSettings(sweeps=WARM_SWEEPS, classifier_passes=1), 0)
    test = corpus.loaded.splits["test"].take(np.arange(PEER_DOCUMENTS))

    def rank_labels() -> None:
        scores = model.place(test).label_scores
        assert scores is not None
        best_first(scores, DocumentSettings().max_labels)

    def peer_seconds() -> float:
        unseen = [peer.make_doc(words) for words in as_words(corpus, test)]
        return seconds(lambda: peer.infer(unseen, workers=1))

    rank_labels()
    compare(
        f"{corpus.name}, documents a second",
        [(len(test) / seconds(rank_labels), len(test) / peer_seconds()) for _ in range(3)],
    )


def train_seconds(corpus: Run, folder: Path, workers: int) -> dict[str, float]:
    """The whole stage runs from starting the cluster to the placed documents."""
    shutil.rmtree(folder, ignore_errors=True)
    started, run, timeline = time.perf_counter(), Run.open(str(folder)), Timeline()
    with Cluster(workers=workers) as cluster:
        train(run, "treelad", cluster, timeline, corpus_run=corpus.folder)
    return {
        "the whole stage": time.perf_counter() - started,
        "training": timeline.seconds["Training TREE-LAD"],
        "sweeps": timeline.sweep_seconds(run, Corpus.open(corpus.folder)),
    }


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=["peer", "workers"], default=["peer", "workers"])
    given = parser.parse_args()
    if "peer" in given.parts:
        for name in ("bills", "reuters-modapte"):
            beside_tomotopy(labelled(given.data, given.work, name))
    if "workers" in given.parts:
        arxiv = prepared(given.data, given.work, "arxiv")
        rounds = [[train_seconds(arxiv, given.work / "timed-treelad", size) for size in (1, 2)] for _ in range(3)]
        for part in rounds[0][0]:
            times = [(one[part], two[part]) for one, two in rounds]
            commands.compare(f"arxiv, {part}, seconds of one worker and of two", times, 1.8)


if __name__ == "__main__":
    main()
