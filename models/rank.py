"""What a training loop is given in place of a cluster, so that it runs the same with one process or many."""

from collections.abc import Callable, MutableMapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from topictree.models.checkpoints import Checkpoints, NoCheckpoints
from topictree.models.documents import Documents

if TYPE_CHECKING:
    import torch


class Group(Protocol):
    """The processes that train one model together. Every rank must make the same calls in the same order."""

    @property
    def rank(self) -> int: ...

    @property
    def size(self) -> int: ...

    def sum_in_place(self, values: "NDArray[Any] | torch.Tensor") -> None:
        """Replace contiguous `values` with their sum over all ranks: an all-reduce."""

    def exchange(self, outgoing: "Sequence[torch.Tensor]", incoming: "Sequence[torch.Tensor]") -> None:
        """Send `outgoing[r]` to each other rank r, and fill `incoming[r]` from it. All are contiguous, on the CPU."""


class Alone:
    """The group of a process that trains by itself."""

    rank = 0
    size = 1

    def sum_in_place(self, values: "NDArray[Any] | torch.Tensor") -> None:
        """The sum over one rank is already there."""

    def exchange(self, outgoing: "Sequence[torch.Tensor]", incoming: "Sequence[torch.Tensor]") -> None:
        """There is no other rank."""


def from_first_rank(group: Group, values: "NDArray[Any] | torch.Tensor") -> None:
    """Replace `values` with rank 0's: a broadcast."""
    if group.rank != 0:
        values[...] = 0
    group.sum_in_place(values)


@dataclass(frozen=True)
class Rank:
    """One process's part in a training job."""

    training: Sequence[Documents]
    """Its own non-empty training documents, in blocks that may be read from disk on each access. There may be none."""
    validation: Sequence[Documents] = ()
    group: Group = field(default_factory=Alone)
    device: str = "cpu"
    state: MutableMapping[str, NDArray[Any]] = field(default_factory=dict)
    """For arrays that grow with the corpus. They may live on disk, so assign one again after changing it."""
    report: Callable[[int, int], None] = lambda done, total: None
    """Told how much of the work is done, as often as the loop likes."""
    checkpoints: Checkpoints = field(default_factory=NoCheckpoints)
