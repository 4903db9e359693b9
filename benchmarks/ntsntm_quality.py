"""Score nTSNTM's presets over several seeds, and take `coherent` apart.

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
from topictree.models.core.arrays import levels_of
from topictree.models.core.documents import Documents
from topictree.models.metrics.completion import Completer
from topictree.models.metrics.topics import hierarchy_means, means, score_hierarchy
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.training import fit
from topictree.models.tree.fitted import FittedModel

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
    **{name: [(corpus, name, {"preset": name}) for corpus in (REUTERS, NEWS)] for name in ("default", "coherent")},
    "paper-reuters": [(REUTERS, "paper", {"preset": "paper", "concentration": 10})],
    "paper-20news": [(NEWS, "paper", {"preset": "paper", "concentration": 20})],
    "authors-batches": [(NEWS, "batches of 64", {"preset": "paper", "batch_size": 64, "learning_rate": 5e-4})],
    "concentration": [
        (REUTERS, f"β₀ = {b}", {"preset": "paper", "concentration": b, "epochs": 30}) for b in (5, 10, 20)
    ],
    "ablation": [(NEWS, name, {"preset": "coherent"} | settings) for name, settings in ABLATIONS.items()],
    "labels": [(POSTS, "default", {})],
}


def tree_figures(model: FittedModel, corpus: Loaded) -> Figures:
    topics = model.topics()
    scores, parents = corpus.scores(topics), topics.parents
    children = np.bincount(parents[1:])
    levels = levels_of(parents)
    frequencies = np.bincount(corpus.splits["all"].word_ids, corpus.splits["all"].counts, len(corpus.words))
    hierarchy = score_hierarchy(parents, topics.word_probabilities, frequencies)
    overall = hierarchy_means(hierarchy)
    figures = {
        "NPMI": scores["npmi"],
        "test NPMI": corpus.scores(topics, "test")["npmi"],
        "TU": scores["topic_uniqueness"],
        "OR": scores["overlap_rate"],
        "CLNPMI as published": scores["clnpmi_as_published"],
        "one child": np.mean(children[children > 0] == 1),
        "middle": np.sum(levels == 1),
        "nodes": len(parents),
        "perplexity": Completer(model).complete(corpus.splits["test"]).perplexity,
        **{f"specialization {level}": means(hierarchy, levels == level)["specialization"] for level in range(3)},
        "child affinity": overall["affinity_to_children"],
        "other affinity": overall["affinity_to_others"],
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
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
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
