"""What a train command that was stopped has left for the same command to go on from."""

from contextlib import suppress
from dataclasses import asdict, dataclass

from topictree.errors import InputError
from topictree.pipeline.staging import MANIFEST, Staging
from topictree.pipeline.storage import Location
from topictree.pipeline.training.outputs import Identity, ModelWriter

FORMAT = 1


@dataclass(frozen=True)
class Trained:
    """A model that is in the draft, and whose documents are yet to be placed."""

    identity: Identity
    ranks: int
    init_from: str | None


@dataclass(frozen=True)
class Unfinished:
    staging: Staging
    job: str
    """A hash of all that the weights depend on."""

    @property
    def checkpoints(self) -> Location:
        return self.staging.checkpoints / self.job

    @property
    def _record(self) -> Location:
        return self.checkpoints / "trained.json"

    def discard_other_jobs(self) -> bool:
        """Returns whether there was one."""
        others = {file.partition("/")[0] for file in self.staging.checkpoints.files()} - {self.job}
        for job in others:
            (self.staging.checkpoints / job).remove()
        return bool(others)

    def record(self, trained: Trained) -> None:
        self._record.write_json({"format": FORMAT, **asdict(trained)})

    def trained(self, writer: ModelWriter) -> Trained | None:
        """Without one, the draft is emptied."""
        if self._record.exists():
            with suppress(InputError, KeyError, TypeError):
                stored = self._record.read_json()
                found = Trained(Identity(**stored["identity"]), stored["ranks"], stored["init_from"])
                if stored["format"] == FORMAT and writer.holds(found.identity):
                    (self.staging.draft / MANIFEST).remove()
                    return found
            self._record.remove()
        self.staging.draft.remove()
        return None
