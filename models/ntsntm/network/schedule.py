"""How long training lasts, and what changes as it goes."""

import math
from dataclasses import dataclass, replace
from typing import Self

from topictree.models.ntsntm.settings import NTSNTMSettings

_WARM_UP_STEPS = 20
_STAIRS = 33
"""The authors raise w by 0.03 at a time, every ten of their 990 passes."""
_PRUNING, _GROUPING = 0.2, 0.4
"""The shares of training after which the tree is reshaped."""
_MOST_EPOCHS, _SMALLEST_BATCH = 200, 64
_LARGEST_BATCH, _FEWEST_EPOCHS = 4096, 2
_USUAL_STEPS = 1000
"""For up to 10,000 documents. Larger corpora get slowly more."""


@dataclass(frozen=True)
class Schedule:
    """Steps count from the start of this call to `fit`."""

    steps_per_epoch: int
    epochs: int
    cooldown: float
    annealing_steps: int
    pruning_step: int
    grouping_step: int
    is_paper: bool = False

    @classmethod
    def of(cls, settings: NTSNTMSettings, documents: int, epochs_done: int = 0, is_warm: bool = False) -> Self:
        """Nothing here depends on the number of workers."""
        steps_per_epoch, usual_epochs = _pace(settings, documents)
        epochs = planned_epochs(settings, documents) - epochs_done
        steps = epochs * steps_per_epoch
        # A generous `epochs` is an upper limit for early stopping, and no reason to put off the tree.
        shaping_steps = steps if settings.patience is None else min(steps, 2 * usual_epochs * steps_per_epoch)
        annealing_steps = 0 if is_warm else shaping_steps // 3
        pruning, grouping = (int(share * shaping_steps) for share in (_PRUNING, _GROUPING))
        return cls(steps_per_epoch, epochs, settings.cooldown, annealing_steps, pruning, grouping, settings.is_paper)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def annealing(self, step: int) -> float:
        """The authors' w, which scales the KL terms and sharpens the dependency matrices."""
        if self.is_paper and step < self.annealing_steps:
            return 0.03 * (1 + _STAIRS * step // self.annealing_steps)
        return min(1.0, (step + 1) / (self.annealing_steps + 1))

    def step_size(self, step: int, steps_since_restart: int) -> float:
        """The share of the learning rate. It rises while a new Adam finds its scale, and falls during the cooldown."""
        warm_up = 1.0 if self.is_paper else (steps_since_restart + 1) / _WARM_UP_STEPS
        return min(1.0, warm_up, (self.steps - step) / max(self.cooldown * self.steps, 1))

    def cut_short(self, epochs_done: int) -> Self:
        """The schedule whose cooldown starts now, if that ends sooner."""
        return replace(self, epochs=min(self.epochs, math.ceil(epochs_done / (1 - self.cooldown))))


def planned_epochs(settings: NTSNTMSettings, documents: int) -> int:
    return settings.epochs or _pace(settings, documents)[1]


def _pace(settings: NTSNTMSettings, documents: int) -> tuple[int, int]:
    """The steps in an epoch, and the epochs that suit a corpus of this size."""
    steps_per_epoch = math.ceil(documents / batch_size(settings, documents))
    steps = _USUAL_STEPS * max(documents / 10_000, 1) ** 0.15
    return steps_per_epoch, min(max(math.ceil(steps / steps_per_epoch), _FEWEST_EPOCHS), _MOST_EPOCHS)


def batch_size(settings: NTSNTMSettings, documents: int) -> int:
    usual: int = 2 ** round(math.log2(3 * documents**0.5))
    return settings.batch_size or min(max(usual, _SMALLEST_BATCH), _LARGEST_BATCH)
