"""Replace a stage's result only once the new one is complete, on stores that cannot rename a folder."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from topictree.errors import InputError
from topictree.pipeline.claims import confirm_claim
from topictree.pipeline.storage import Location, require_format

Schema = TypeVar("Schema", bound=BaseModel)

MANIFEST = "manifest.json"
_JOURNAL = "publishing.json"


@dataclass(frozen=True)
class Staging:
    """The folders behind `RUN/<name>`. Readers trust only a manifest, which goes first and comes back last."""

    run: Location
    name: str

    @property
    def result(self) -> Location:
        return self.run / self.name

    @property
    def _work(self) -> Location:
        return self.run / f".work-{self.name}"

    @property
    def draft(self) -> Location:
        """Where the next result is built, laid out as it will be published."""
        return self._work / "draft"

    @property
    def scratch(self) -> Location:
        """For intermediate files. They outlive an interruption, and are deleted on publication."""
        return self._work / "scratch"

    @property
    def checkpoints(self) -> Location:
        """Like `scratch`, but for training."""
        return self._work / "checkpoints"

    def read_manifest(self, schema: type[Schema], newest_format: int) -> Schema | None:
        """None if there is no result. Readers must never move files, because the writer may be at work."""
        manifest = read_manifest(self.result, schema, newest_format)
        if manifest is None and (self._work / _JOURNAL).exists():
            raise InputError(
                f"{self.result} is being replaced, or its replacement was interrupted. "
                "Wait for the command that writes it, or run that command again."
            )
        return manifest

    def publish(self) -> None:
        """Make the draft, which must hold a manifest, the result."""
        confirm_claim(self.run)
        (self._work / _JOURNAL).write_json({"format": 1, "files": self.draft.files()})
        self.finish_publishing()

    def finish_publishing(self) -> None:
        """For the stage's writer: complete a publication that was interrupted, if there is one."""
        journal = self._work / _JOURNAL
        if not journal.exists():
            return
        waiting = self.draft.files()
        if MANIFEST in waiting:
            (self.result / MANIFEST).remove()
            waiting.remove(MANIFEST)
            self.run.side_by_side(lambda name: (self.draft / name).move_to(self.result / name), waiting)
            self._remove_stale(set(journal.read_json()["files"]))
            (self.draft / MANIFEST).move_to(self.result / MANIFEST)
        self.discard()

    def discard(self) -> None:
        self._work.remove()

    def _remove_stale(self, current: set[str]) -> None:
        """Only the subfolders that the stage fills are swept: a user's file beside them stays."""
        subfolders = {name.partition("/")[0] for name in current if "/" in name}
        stale = [name for name in self.result.files() if name not in current and name.partition("/")[0] in subfolders]
        self.run.side_by_side(lambda name: (self.result / name).remove(), stale)


def read_manifest(folder: Location, schema: type[Schema], newest_format: int) -> Schema | None:
    file = folder / MANIFEST
    if not file.exists():
        return None
    stored = file.read_json()
    require_format(stored, newest_format, file)
    try:
        return schema.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{file} is damaged. Delete it and run its stage again.") from error
