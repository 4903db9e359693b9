"""Time document-level NPMI on arxiv beside gensim's CoherenceModel and an in-memory scipy product.

All three score the same topics on one core, by processor time, and must agree. Only topictree reads from disk, so
its count is also timed alone.
"""

import statistics
import time
from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from benchmarks.corpora import Loaded, folder_arguments, prepared
from topictree.models.core.documents import Documents
from topictree.models.metrics.cooccurrence import WordPairs
from topictree.models.metrics.topics import AUTHORS_SMOOTHING, GENSIM_SMOOTHING
from topictree.models.tree.word_lists import WordLists
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.evaluate.evaluate import evaluate_word_lists

TOP = 15
TIMES_GENSIM, TIMES_SCIPY = 100, 3


def timed(work: Callable[[], float]) -> tuple[float, float]:
    started = time.process_time()
    return work(), time.process_time() - started


def factor_topics(holds: csr_array, count: int) -> np.ndarray:
    """The top word ids of NMF topics, fitted to a sample: no side is timed on topics of its own."""
    from sklearn.decomposition import NMF
    from sklearn.feature_extraction.text import TfidfTransformer

    model = NMF(count, init="nndsvd", max_iter=10, tol=0, random_state=0)
    return np.argsort(-model.fit(TfidfTransformer().fit_transform(holds[:3000])).components_)[:, :TOP]


def by_scipy(holds: csr_array, topics: np.ndarray, smoothing: float) -> float:
    """Only the topics' columns are multiplied."""
    words, compact = np.unique(topics, return_inverse=True)
    columns = holds[:, words]
    joint = (columns.T.tocsr() @ columns).toarray() / holds.shape[0]
    first, second = (compact.reshape(topics.shape)[:, ranks] for ranks in np.triu_indices(TOP, 1))
    both = joint[first, second] + smoothing
    return float(np.mean(np.log(both / (joint[first, first] * joint[second, second])) / -np.log(both)))


def time_gensim(documents: Documents, words: list[str], topics: list[list[str]], measure: str) -> tuple[float, float]:
    """A window longer than any text makes `c_npmi` count by document. Making its texts and dictionary is not timed."""
    from gensim.corpora import Dictionary
    from gensim.models import CoherenceModel

    texts = [
        [words[word] for word in own.tolist()] for own in np.split(documents.word_ids, documents.word_starts[1:-1])
    ]
    dictionary = Dictionary([words])
    given = {"corpus": list(map(dictionary.doc2bow, texts))} if measure == "u_mass" else {"texts": texts}
    settings = {"dictionary": dictionary, "coherence": measure, "window_size": len(words) + 1, "processes": 1}
    return timed(lambda: CoherenceModel(topics=topics, topn=TOP, **given, **settings).get_coherence())


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--topics", type=int, default=50)
    parser.add_argument("--rounds", type=int, default=5, help="gensim runs once")
    parser.add_argument("--gensim", nargs="*", choices=["c_npmi", "u_mass"], default=["c_npmi", "u_mass"])
    arguments = parser.parse_args()
    folder = prepared(arguments.data, arguments.work, "arxiv").folder
    run = Run.open(folder.url, overrides=[f"evaluate.top_words={TOP}"])
    corpus = Loaded.of(run)
    documents = corpus.splits["all"]
    indices = documents.word_ids, documents.word_starts.astype(np.int32)
    holds = csr_array((np.ones(len(documents.word_ids), np.int32), *indices), (len(documents), len(corpus.words)))
    topic_ids = factor_topics(holds, arguments.topics)
    topics = [[corpus.words[word] for word in own] for own in topic_ids]

    def by_topictree() -> float:
        summary = evaluate_word_lists(run, {"": WordLists.flat(topics)}, InProcess(), Progress(quiet=True))
        return float(summary.metrics[""]["npmi_smoothed"])

    npmi, first_call = timed(by_topictree)
    np.testing.assert_allclose(npmi, by_scipy(holds, topic_ids, AUTHORS_SMOOTHING), rtol=1e-9)
    rounds = [
        (timed(by_topictree)[1], timed(lambda: by_scipy(holds, topic_ids, AUTHORS_SMOOTHING))[1])
        for _ in range(arguments.rounds)
    ]
    ours, scipys = map(statistics.median, zip(*rounds, strict=True))
    pairs, rows = WordPairs.needed_by([WordLists.flat(topics)], TOP), np.arange(len(documents))
    bags = documents.word_starts, documents.word_ids, pairs.numbers(corpus.words), rows
    alone = statistics.median(timed(lambda: pairs.count_in_documents(*bags)[-1])[1] for _ in rounds)
    print(f"{len(topics)} topics, {len(np.unique(topic_ids)):,} words, {len(documents):,} documents: NPMI {npmi:.4f}")
    print(f"topictree: {ours:.3f} s; {first_call:.3f} s the first time, which loads numba")
    print(f"scipy: {scipys:.3f} s, {scipys / ours:.1f} times as long (target {TIMES_SCIPY})", flush=True)
    print(f"The count alone, from memory: {alone:.3f} s, {scipys / alone:.1f} times as fast as scipy")
    is_met = scipys >= TIMES_SCIPY * ours
    for measure in arguments.gensim:
        score, seconds = time_gensim(documents, corpus.words, topics, measure)
        target = "another score, for scale"
        if measure == "c_npmi":
            np.testing.assert_allclose(score, by_scipy(holds, topic_ids, GENSIM_SMOOTHING), rtol=1e-9)
            target, is_met = f"target {TIMES_GENSIM}", is_met and seconds >= TIMES_GENSIM * ours
        print(f"gensim {measure}: {seconds:.1f} s, {seconds / ours:.0f} times as long ({target})", flush=True)
    raise SystemExit(0 if is_met else "A target was missed.")


if __name__ == "__main__":
    main()
