"""From raw text to placed documents on two cores: nTSNTM, tomotopy's LDA at the same leaf AMI, and BERTopic.

The corpus is the first file of arxiv. The classes are the categories of the abstracts that have only one.
"""

import json
import shutil
from importlib.util import find_spec
from pathlib import Path

import pyarrow.json
import pyarrow.parquet as pq
from sklearn.metrics import adjusted_mutual_info_score

from benchmarks.commands import compare, prepare_and_train, python
from benchmarks.corpora import folder_arguments

SWEEPS_AT_ONCE, MOST_SWEEPS, PATIENCE = 25, 500, 4
"""BERTopic is stopped after `PATIENCE` times our time."""

_READING = """
import gzip, json, sys, time
texts = [json.loads(line)["text"] for line in gzip.open(sys.argv[1])]
"""
LDA = f"""{_READING}
import numpy as np, tomotopy
from sklearn.feature_extraction.text import CountVectorizer
counts = CountVectorizer(stop_words="english", min_df=5, max_features=int(sys.argv[4])).fit_transform(texts)
model, names = tomotopy.LDAModel(k=int(sys.argv[2]), seed=int(sys.argv[3])), np.arange(counts.shape[1]).astype(str)
for row in counts:
    model.add_doc(np.repeat(names[row.indices], row.data).tolist(), ignore_empty_words=False)
for _ in range({MOST_SWEEPS // SWEEPS_AT_ONCE}):
    started = time.perf_counter()
    model.train({SWEEPS_AT_ONCE}, workers=2)
    trained = time.perf_counter()
    leaves = [int(document.get_topic_dist().argmax()) for document in model.docs]
    print(json.dumps([trained - started, time.perf_counter() - trained, leaves]))
"""
BERTOPIC = f"""{_READING}
from bertopic import BERTopic
BERTopic().fit_transform(texts)
"""


def lda_seconds(source: Path, topics: int, seed: int, words: int, classes: dict[int, str], wanted: float) -> float:
    """Until it reaches the `wanted` AMI, as if it had known when to stop; or else until it gives up."""
    cost = python("-c", LDA, source, topics, seed, words)
    looks = [json.loads(line) for line in cost.output.splitlines()]
    scores = [agreement(leaves, classes) for _, _, leaves in looks]
    last = next((look for look, score in enumerate(scores) if score >= wanted), len(looks) - 1)
    print(f"LDA: {scores[last]:.3f} after {(last + 1) * SWEEPS_AT_ONCE} sweeps, and at best {max(scores):.3f}")
    unneeded = sum(training for training, _, _ in looks[last + 1 :]) + sum(placing for _, placing, _ in looks[1:])
    return cost.seconds - unneeded


def agreement(leaves: list[int], classes: dict[int, str]) -> float:
    return adjusted_mutual_info_score(list(classes.values()), [leaves[row] for row in classes])


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    source, run = min((given.data.resolve() / "arxiv").glob("*.jsonl.gz")), given.work.resolve() / "from-raw-text"
    records, rounds = pyarrow.json.read_json(source).to_pylist(), []
    classes = {row: record["labels"][0] for row, record in enumerate(records) if len(record["labels"]) == 1}
    for seed in range(given.rounds):
        shutil.rmtree(run, ignore_errors=True)
        ours = prepare_and_train(source, run)
        placed = pq.read_table(run / "ntsntm/documents")
        ends = dict(zip(placed["id"].to_pylist(), placed["node_id"].fill_null(-1).to_pylist(), strict=True))
        score, leaves = agreement([ends[record["id"]] for record in records], classes), len(set(ends.values()))
        print(f"nTSNTM: {score:.3f} with paths that end at {leaves} nodes")
        words = pq.read_metadata(run / "corpus/vocabulary.parquet").num_rows
        rounds.append((lda_seconds(source, leaves, seed, words, classes, score), ours))
    is_ahead = compare("LDA and nTSNTM, seconds", rounds, 1)
    if find_spec("bertopic"):
        try:
            is_ahead &= compare("BERTopic", [(python("-c", BERTOPIC, source, limit=PATIENCE * ours).seconds, ours)], 1)
        except TimeoutError:
            print(f"BERTopic had not finished after {PATIENCE} times our {ours:.0f} s.")
    raise SystemExit(not is_ahead)


if __name__ == "__main__":
    main()
