"""Time the scores of a 5,000-node tree's words on arxiv's shards read eight times over, and on its raw text."""

import resource
import time
from dataclasses import replace

import numpy as np

from benchmarks.corpora import folder_arguments, prepared
from topictree.models.metrics.cooccurrence import WordPairs
from topictree.models.metrics.topics import TOP_SIZES, by_node, score_words
from topictree.models.tree.word_lists import WordLists
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.corpus import Corpus
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.evaluate.reference import ReferenceCorpus

NODES, COPIES = 5000, 8


def main() -> None:
    arguments = folder_arguments(__doc__).parse_args()
    run = prepared(arguments.data, arguments.work, "arxiv")
    corpus, rng = Corpus.open(run.folder), np.random.default_rng(0)
    words = np.array(corpus.vocabulary()["word"].to_pylist())
    # Random topics share few pairs, which is the worst case.
    flat = WordLists.flat(rng.choice(words, max(TOP_SIZES), replace=False).tolist() for _ in range(NODES))
    lists = replace(flat, parents=(np.arange(NODES) - 1) // 10)
    repeated = replace(corpus, manifest=corpus.manifest.model_copy(update={"shards": corpus.manifest.shards * COPIES}))
    by_window = Run.open(run.folder.url, overrides=["evaluate.cooccurrence=window"])
    for reference in (ReferenceCorpus(run, repeated), ReferenceCorpus(by_window, corpus)):
        started = time.process_time()
        pairs = WordPairs.needed_by([lists], max(TOP_SIZES))
        counted = reference.count(pairs, InProcess(), Progress(quiet=True))
        by_node(lists, score_words(lists, counted.reference))
        print(
            f"{len(pairs.keys):,} pairs by {reference.settings.cooccurrence} "
            f"in {counted.description['documents']:,} documents: {time.process_time() - started:.1f} s, "
            f"peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MiB"
        )


if __name__ == "__main__":
    main()
