"""TREE-LAD's checkpoints. Training is a row of phases, each of several rounds, and can stop after any round.

Every phase but the last samples a model. Those that are done are kept whole, and what follows from them, such as the
classifier's examples, is made again on resuming: that takes one pass, and storing it would take more.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from topictree.models.core.rank import Arrays, Part, Rank, Resumed, Snapshot
from topictree.models.tree.fitted import History
from topictree.models.treelad.model import FittedTreeLAD


class Journal:
    def __init__(self, rank: Rank) -> None:
        self._rank, self._saved = rank, rank.checkpoints.latest()
        self.history: History = self._saved.figures["history"] if self._saved else []
        figures = self._saved.figures if self._saved else {"phase": 0, "round": 0}
        self.resumed_at: tuple[int, int] = figures["phase"], figures["round"]
        """The checkpoint's phase, and the rounds of it that are done."""
        self._models: list[list[str]] = []
        """For each phase that is done, the names of its model's arrays. Rank 0 has them in `rank.state`."""

    def recall(self) -> FittedTreeLAD | None:
        """If the checkpoint is past the present phase, that phase's model. It then counts as done."""
        phase = len(self._models)
        if self._saved is None or self._saved.figures["phase"] <= phase:
            return None
        [arrays] = self._saved.parts(f"model-{phase}", range(1))
        return self.finish(FittedTreeLAD.from_arrays(arrays))

    def resume(self) -> tuple[int, Resumed | None]:
        """How many rounds of the present phase are done, and the checkpoint that has them."""
        saved, self._saved = self._saved, None
        return saved.figures["round"] if saved else 0, saved

    def finish(self, model: FittedTreeLAD) -> FittedTreeLAD:
        arrays = model.to_arrays() if self._rank.group.rank == 0 else {}
        for name, array in arrays.items():
            self._rank.state[_key(len(self._models), name)] = array
        self._models.append(list(arrays))
        return model

    def save_if_due(self, rounds: int, figures: dict[str, Any], arrays: Arrays, parts: Iterable[Part]) -> None:
        """`parts` are not drawn unless it is."""
        if self._rank.checkpoints.is_due():
            figures = figures | {"phase": len(self._models), "round": rounds, "history": self.history}
            self._rank.checkpoints.save(Snapshot(figures, arrays), chain(self._model_parts(), parts))

    def discard(self) -> None:
        for phase, names in enumerate(self._models):
            for name in names:
                del self._rank.state[_key(phase, name)]

    def _model_parts(self) -> Iterator[Part]:
        for phase, names in enumerate(self._models):
            if names:
                yield Part(f"model-{phase}", range(1), {name: self._rank.state[_key(phase, name)] for name in names})


def _key(phase: int, name: str) -> str:
    return f"model-{phase}-{name}"
