"""How a training loop saves its state and gets it back, without knowing where it is kept."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Snapshot:
    """The state that every rank has. Rank 0's is stored."""

    figures: dict[str, Any]
    """JSON values."""
    arrays: Arrays


@dataclass(frozen=True)
class Part:
    """A piece of the state that only one rank has."""

    kind: str
    keys: range
    """What it is found by, such as the positions of its documents."""
    arrays: Arrays


@dataclass(frozen=True)
class Resumed(Snapshot):
    ranks: int
    """The size of the group that saved it."""
    parts: Callable[[str, range], Iterator[Arrays]]
    """One by one, any rank's parts of that kind whose keys overlap the range. Some of their neighbours may come too."""


class Checkpoints(Protocol):
    """As with a `Group`, every rank must make the same calls in the same order."""

    def latest(self) -> Resumed | None: ...

    def is_due(self) -> bool:
        """To be asked wherever the loop could save. All ranks get the same answer."""

    def save(self, snapshot: Snapshot, parts: Iterable[Part] = ()) -> None:
        """It may end the loop with an exception, so that a larger group can go on from here."""


class NoCheckpoints:
    def latest(self) -> Resumed | None:
        return None

    def is_due(self) -> bool:
        return False

    def save(self, snapshot: Snapshot, parts: Iterable[Part] = ()) -> None:
        """Nothing is kept."""
