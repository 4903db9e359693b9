"""Train TREE-LAD as one rank of a group: sweeps, then the classifier, then the thresholds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from topictree.models.fitted import History
from topictree.models.rank import Rank
from topictree.models.treelad.classifier.model import Classifier
from topictree.models.treelad.classifier.solver import solve
from topictree.models.treelad.classifier.training import cross_fitted_examples, inverse_document_frequencies
from topictree.models.treelad.model import FittedTreeLAD
from topictree.models.treelad.moves import Mover
from topictree.models.treelad.prior import DocumentPrior
from topictree.models.treelad.sampler import Sampler
from topictree.models.treelad.schedule import Schedule
from topictree.models.treelad.settings import TreeLADSettings
from topictree.models.treelad.threshold import with_thresholds
from topictree.models.treelad.tree import LabelTree

# Stopping early is part of the method: later steps hardly lower perplexity, and rank labels worse.
_INFERENCE_STEPS = 5


@dataclass
class _Meter:
    """Reports progress in tokens. Each sweep or pass over the corpus counts all of them."""

    report: Callable[[int, int], None]
    tokens: int
    rounds: int
    _done: int = field(default=0, init=False)

    def reach(self, rounds: float) -> None:
        self._done = max(self._done, int(rounds * self.tokens))
        self.stay()

    def stay(self) -> None:
        self.report(self._done, self.rounds * self.tokens)


def fit(
    rank: Rank, tree: LabelTree, vocabulary_size: int, settings: TreeLADSettings, seed: int, mover: Mover | None = None
) -> tuple[FittedTreeLAD, History]:
    """Every rank returns the same model. With a `mover`, labels may change parents during burn-in."""
    sizes = np.sum([(0, 0), *((len(block), block.counts.sum()) for block in rank.training)], axis=0, dtype=np.int64)
    rank.group.sum_in_place(sizes)
    schedule = Schedule.of(settings, int(sizes[0]))
    meter = _Meter(rank.report, int(sizes[1]), schedule.sweeps + (1 + schedule.passes) * settings.classifier)

    sampler = Sampler(rank, tree, vocabulary_size, settings, seed, meter.stay)
    sampler.settle(0)
    history: History = []
    for sweep in range(1, schedule.sweeps + 1):
        history.append(_sweep(sweep, sampler, schedule, mover, meter))

    prior = DocumentPrior.of(settings)
    model = FittedTreeLAD(sampler.tree, sampler.topics.average(), sampler.shares(), prior, _INFERENCE_STEPS)
    if not settings.classifier:
        del sampler
        return with_thresholds(model, rank, meter.stay), history
    idf = inverse_document_frequencies(rank, vocabulary_size)
    examples = cross_fitted_examples(rank, sampler, model, idf, lambda done: meter.reach(schedule.sweeps + done))
    del sampler  # its arrays make room for the classifier's
    first = schedule.sweeps + 1
    cost = settings.classifier_cost
    coefficients = solve(rank, examples, cost, schedule.passes, seed, lambda done: meter.reach(first + done))
    examples.discard()
    return with_thresholds(replace(model, classifier=Classifier(idf, coefficients)), rank, meter.stay), history


def _sweep(number: int, sampler: Sampler, schedule: Schedule, mover: Mover | None, meter: _Meter) -> dict[str, float]:
    """One sweep, any moves that follow it, and its entry in the history."""
    log_likelihood = sampler.sweep(number, schedule.keeps(number), lambda done: meter.reach(number - 1 + done))
    figures = {"sweep": number, "log_likelihood": log_likelihood}
    if mover is not None and number in schedule.move_sweeps():
        tree, new_nodes, figures["labels_moved"] = mover.improve(sampler.topics)
        sampler.change_tree(tree, new_nodes, number)
    meter.reach(number)
    return figures
