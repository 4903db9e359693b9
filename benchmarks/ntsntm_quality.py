"""Score nTSNTM's presets over several seeds, and take the default apart.

Each result is kept in the work folder and not computed twice, so several copies can run different parts at once.
"""

import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.corpora import Loaded, folder_arguments, prepared
from topictree.models.completion import split_tokens
from topictree.models.documents import Documents
from topictree.models.fitted import FittedModel
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.training import fit

Figures = dict[str, float]

REUTERS, NEWS, POSTS = "reuters-2000", "20news-1995", "20newsgroups"
ABLATIONS: dict[str, dict[str, Any]] = {
    "no coherence reward": {"coherence_weight": 0},
    "no overlap penalty": {"overlap_weight": 0},
    "neither": {"coherence_weight": 0, "overlap_weight": 0},
    "random start": {"start": "random"},
    "learned links": {"links": "learned"},
    "encoder of counts": {"encoder": "counts"},
    "no word dropout": {"word_dropout": 0},
    "full KL": {"kl_weight": 1},
}
PARTS: dict[str, list[tuple[str, str, dict[str, Any]]]] = {
    "default": [(corpus, "default", {}) for corpus in (REUTERS, NEWS)],
    "paper-reuters": [(REUTERS, "paper", {"preset": "paper", "concentration": 10})],
    "paper-20news": [(NEWS, "paper", {"preset": "paper", "concentration": 20})],
    "concentration": [
        (REUTERS, f"β₀ = {b}", {"preset": "paper", "concentration": b, "epochs": 30}) for b in (5, 10, 20)
    ],
    "ablation": [(NEWS, name, settings) for name, settings in ABLATIONS.items()],
    "labels": [(POSTS, "default", {})],
}


def perplexity(model: FittedModel, documents: Documents) -> float:
    """By document completion, in the tree that the model reports."""
    total, tokens = 0.0, 0
    word_rows = model.topics().word_probabilities.T.copy()
    for block in documents.in_blocks(512):
        seen, hidden = split_tokens(block)
        weights = np.repeat(model.place(seen).weights, np.diff(hidden.word_starts), axis=0)
        total += float(hidden.counts @ np.log(np.einsum("nk,nk->n", weights, word_rows[hidden.word_ids], dtype=float)))
        tokens += int(hidden.counts.sum())
    return float(np.exp(-total / tokens))


def tree_figures(model: FittedModel, corpus: Loaded) -> Figures:
    topics = model.topics()
    scores, parents = corpus.scores(topics), topics.parents
    children = np.bincount(parents[1:])
    middle, leaves = np.flatnonzero(parents == 0), np.flatnonzero(parents > 0)
    # Specialization and hierarchical affinity, of section 4.3.
    directions = topics.word_probabilities / np.linalg.norm(topics.word_probabilities, axis=1, keepdims=True)
    frequencies = np.bincount(corpus.splits["all"].word_ids, corpus.splits["all"].counts, len(corpus.words))
    specialization = 1 - directions @ frequencies / np.linalg.norm(frequencies)
    affinity, is_child = directions[middle] @ directions[leaves].T, middle[:, None] == parents[leaves]
    figures = {
        "NPMI": scores["npmi"],
        "test NPMI": corpus.scores(topics, "test")["npmi"],
        "TU": scores["topic_uniqueness"],
        "OR": scores["overlap_rate"],
        "CLNPMI as published": scores["clnpmi_as_published"],
        "one child": np.mean(children[children > 0] == 1),
        "middle": len(middle),
        "nodes": len(parents),
        "perplexity": perplexity(model, corpus.splits["test"]),
        **{
            f"specialization {level}": specialization[nodes].mean() for level, nodes in enumerate(([0], middle, leaves))
        },
        "child affinity": affinity[is_child].mean(),
        "other affinity": affinity[~is_child].mean(),
    }
    return {name: float(value) for name, value in figures.items() if value is not None}


def label_figures(model: FittedModel, corpus: Loaded, seed: int) -> Figures:
    """Test accuracy of logistic regression on document weights, beside flat LDA's with as many topics."""
    import tomotopy
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV

    train, test = corpus.splits["train"], corpus.splits["test"]

    def accuracy(train_weights: Any, test_weights: Any) -> float:
        classifier = GridSearchCV(LogisticRegression(max_iter=500), {"C": [1, 10, 100]}, cv=3)
        return float(classifier.fit(train_weights, train.label_ids).score(test_weights, test.label_ids))

    def tokens(documents: Documents) -> list[list[str]]:
        return [np.repeat(one.word_ids, one.counts).astype(str).tolist() for one in documents.in_blocks(1)]

    lda = tomotopy.LDAModel(k=len(model.topics().parents), seed=seed)
    for words in tokens(train):
        lda.add_doc(words)
    lda.train(1000, workers=1)
    inferred = lda.infer([lda.make_doc(words) for words in tokens(test)], workers=1)[0]
    return {
        "accuracy": accuracy(model.place(train).weights, model.place(test).weights),
        "LDA accuracy": accuracy([document.get_topic_dist() for document in lda.docs], inferred),
    }


def measure(corpus: Loaded, settings: NTSNTMSettings, seed: int, with_labels: bool) -> Figures:
    model, _ = fit(corpus.rank(), len(corpus.words), settings, seed)
    return tree_figures(model, corpus) | (label_figures(model, corpus, seed) if with_labels else {})


def remembered(file: Path, compute: Callable[[], Figures]) -> Figures:
    if not file.exists():
        file.write_text(json.dumps(compute()))
    return dict(json.loads(file.read_text()))


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3, 4, 5])
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    for name, variant, chosen in (entry for part in arguments.parts for entry in PARTS[part]):
        corpus, settings = Loaded.of(prepared(arguments.data, arguments.work, name)), NTSNTMSettings(**chosen)
        runs = [
            remembered(
                arguments.work / f"{name}, {variant}, seed {seed}.json",
                partial(measure, corpus, settings, seed, with_labels=name == POSTS),
            )
            for seed in arguments.seeds
        ]
        print(f"{name}, {variant}: mean ± standard deviation (range) over {len(runs)} seeds")
        for figure in runs[0]:
            values = [run[figure] for run in runs]
            spread = f" ± {statistics.stdev(values):.3f} ({min(values):.3f} to {max(values):.3f})" if runs[1:] else ""
            print(f"  {figure}: {statistics.fmean(values):.3f}{spread}", flush=True)


if __name__ == "__main__":
    main()
