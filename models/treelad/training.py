"""Train TREE-LAD as one rank of a group: sweeps, then the classifier, then the thresholds."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from topictree.models.core.rank import Group, Rank
from topictree.models.tree.fitted import History
from topictree.models.treelad import sampler_state
from topictree.models.treelad.classifier.examples import Examples
from topictree.models.treelad.classifier.model import Classifier
from topictree.models.treelad.classifier.solver import solve
from topictree.models.treelad.classifier.training import (
    FOLDS,
    add_cross_fitted,
    inverse_document_frequencies,
    target_margins,
    with_at_most,
)
from topictree.models.treelad.journal import Journal
from topictree.models.treelad.model import FittedTreeLAD
from topictree.models.treelad.moves import Mover
from topictree.models.treelad.sampler import Sampler
from topictree.models.treelad.settings import DocumentPrior, Schedule, TreeLADSettings
from topictree.models.treelad.threshold import with_thresholds
from topictree.models.treelad.tree import LabelTree

# Stopping early is part of the method: later steps hardly lower perplexity, and rank labels worse.
_INFERENCE_STEPS, _LABEL_STEPS = 5, 3


@dataclass
class _Meter:
    """Reports progress in tokens. Each round, be it a sweep or another pass over the corpus, counts all of them."""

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
    sizes = np.zeros(3, np.int64)
    for block in rank.training:
        sizes += (len(block), block.counts.sum(), int(np.count_nonzero(np.diff(block.label_starts))))
    rank.group.sum_in_place(sizes)
    schedule = Schedule.of(settings, int(sizes[0]))
    classifier_rounds = FOLDS * schedule.fold_sweeps + schedule.passes if settings.classifier else 0
    meter = _Meter(rank.report, int(sizes[1]), schedule.sweeps + classifier_rounds)

    journal = Journal(rank)
    meter.reach(_rounds_before(*journal.resumed_at, schedule))
    if (model := journal.recall()) is None:
        sampler = Sampler(rank, tree, vocabulary_size, settings, seed, meter.stay)
        for number in range(sampler_state.start(journal, sampler, rank.training) + 1, schedule.sweeps + 1):
            journal.history.append(_sweep(number, sampler, schedule, mover, meter, rank.group))
            sampler_state.save_if_due(journal, sampler, rank.training, number)
        model = journal.finish(fitted_topics(sampler, settings))
        if settings.classifier:
            sampler.discard()
        del sampler  # its arrays make room for the classifier's
    if settings.classifier:
        some = with_at_most(rank, settings.classifier_documents, int(sizes[2]), len(tree.label_nodes))
        model = replace(model, classifier=_fit_classifier(some, model, settings, seed, schedule, meter, journal))
    journal.discard()
    return with_thresholds(model, rank, meter.stay), journal.history


def _rounds_before(phase: int, rounds: int, schedule: Schedule) -> int:
    """As the meter counts them: a fold's only once it has been placed."""
    if phase == 0:
        return rounds
    return schedule.sweeps + (phase - 1) * schedule.fold_sweeps + (rounds if phase > FOLDS else 0)


def fitted_topics(sampler: Sampler, settings: TreeLADSettings) -> FittedTreeLAD:
    """The model of a sampler that has made its last sweep."""
    prior = DocumentPrior.of(settings)
    prior = prior._replace(stop_concentration=settings.placement_concentration or prior.stop_concentration)
    topics = sampler.topics.average()
    return FittedTreeLAD(sampler.tree, topics, sampler.shares(), prior, _INFERENCE_STEPS, _LABEL_STEPS)


def _sweep(
    number: int, sampler: Sampler, schedule: Schedule, mover: Mover | None, meter: _Meter, group: Group
) -> dict[str, float]:
    """One sweep, any moves that follow it, and its entry in the history."""
    log_likelihood = sampler.sweep(number, schedule.keeps(number), lambda done: meter.reach(number - 1 + done))
    figures = {"sweep": number, "log_likelihood": log_likelihood}
    if mover is not None and number in schedule.move_sweeps():
        tree, new_nodes, figures["labels_moved"] = mover.improve(sampler.topics, group)
        sampler.change_tree(tree, new_nodes, number)
    meter.reach(number)
    return figures


def _fit_classifier(
    rank: Rank,
    model: FittedTreeLAD,
    settings: TreeLADSettings,
    seed: int,
    schedule: Schedule,
    meter: _Meter,
    journal: Journal,
) -> Classifier:
    (nodes, words), labels = model.word_probabilities.shape, len(model.tree.label_nodes)

    def fit_topics(others: Rank) -> FittedTreeLAD:
        if (blind := journal.recall()) is not None:
            return blind
        sampler = Sampler(others, model.tree, words, settings, seed, meter.stay, "fold-assignments")
        for number in range(sampler_state.start(journal, sampler, others.training) + 1, schedule.fold_sweeps + 1):
            sampler.sweep(number, 2 * number > schedule.fold_sweeps, lambda done: meter.stay())
            sampler_state.save_if_due(journal, sampler, others.training, number)
        blind = journal.finish(fitted_topics(sampler, settings))
        sampler.discard()
        return blind

    idf, examples = inverse_document_frequencies(rank, words), Examples(rank, words + nodes + 1, labels)
    add_cross_fitted(
        examples, rank, idf, fit_topics, lambda done: meter.reach(schedule.sweeps + done * schedule.fold_sweeps)
    )
    first, targets = meter.rounds - schedule.passes, target_margins(rank, labels)
    cost, passes = settings.classifier_cost, schedule.passes
    coefficients = solve(rank, examples, targets, cost, passes, seed, lambda done: meter.reach(first + done), journal)
    examples.discard()
    return Classifier(idf, coefficients)
