"""Part II of the poster: the prior on how one document spreads its tokens over the tree."""

from typing import NamedTuple, Self

from topictree.models.treelad.settings import TreeLADSettings


class DocumentPrior(NamedTuple):
    """α, m and π."""

    child_concentration: float
    stop_probability: float
    stop_concentration: float

    @classmethod
    def of(cls, settings: TreeLADSettings) -> Self:
        return cls(settings.child_concentration, settings.stop_probability, settings.stop_concentration)

    def pseudo_counts(self) -> tuple[float, float, float]:
        """α for each child, mπ for stopping and (1 − m)π for moving on."""
        alpha, m, pi = map(float, self)
        return alpha, m * pi, (1 - m) * pi
