"""What a stored corpus was made from, and whether making it again would change anything."""

from typing import Self

import msgspec

from topictree.errors import InputError
from topictree.pipeline.corpus.recipe import Recipe
from topictree.pipeline.corpus.stored import StoredFile
from topictree.pipeline.corpus.summary import PrepareSummary
from topictree.pipeline.staging import MANIFEST
from topictree.pipeline.storage import Location, require_format

PROVENANCE = "provenance.json"
FORMAT = 1
_BYTES_CHECKED = 64 << 20


class Provenance(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    sources: list[str]
    """As absolute paths or URLs, without credentials."""
    inputs_fingerprint: str
    files: dict[str, StoredFile]
    summary: PrepareSummary

    @classmethod
    def read(cls, folder: Location) -> Self | None:
        """None if it is missing or damaged. One from a later release is refused, lest it be overwritten."""
        file = folder / PROVENANCE
        if not file.exists():
            return None
        try:
            stored = file.read_json()
        except InputError:
            return None
        require_format(stored, FORMAT, file)
        try:
            return msgspec.convert(stored, cls)
        except msgspec.ValidationError:
            return None

    def write(self, folder: Location) -> None:
        (folder / PROVENANCE).write_json(msgspec.to_builtins(self))

    def is_intact(self, folder: Location) -> bool:
        """The client must not read the corpus, so it compares sizes, and a few checksums of local files.

        Those of the words and labels come first, then the newest. A worker checks any shard that it reads.
        """
        with folder.explaining("list"):
            listing = folder.listing()
        found = {path[len(folder.path) + 1 :]: info for path, info in listing.items()}
        if any(name.startswith("shards/") and name.endswith(".parquet") and name not in self.files for name in found):
            return False
        if any(name not in found or found[name]["size"] != stored.size for name, stored in self.files.items()):
            return False

        def urgency(name: str) -> tuple[bool, float]:
            return name not in ("vocabulary.parquet", "labels.parquet"), -found[name]["mtime"]

        checked, allowance = {MANIFEST}, _BYTES_CHECKED
        for name in sorted(self.files, key=urgency) if folder.is_local else ():
            if self.files[name].size <= allowance:
                checked.add(name)
                allowance -= self.files[name].size
        return all(StoredFile.of((folder / name).read_bytes()) == self.files.get(name) for name in checked)


def current_summary(folder: Location, recipe: Recipe) -> PrepareSummary | None:
    """The stored corpus's summary, if it was made from this recipe and is whole."""
    stored = Provenance.read(folder)
    is_current = stored and stored.inputs_fingerprint == recipe.fingerprint and stored.is_intact(folder)
    return stored.summary if stored and is_current else None
