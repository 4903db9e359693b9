"""A run folder with the settings in force for it: the argument of every stage."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from topictree.errors import InputError
from topictree.pipeline.configuration import Given, flatten, parse_config, parse_overrides, render_config, resolve
from topictree.pipeline.settings import Settings
from topictree.pipeline.staging import Staging
from topictree.pipeline.storage import Location

_CONFIG = "config.yaml"


@dataclass(frozen=True)
class Run:
    folder: Location
    settings: Settings
    given: Given
    """The settings that the user chose, by dotted name."""

    @classmethod
    def open(
        cls,
        url: str,
        config: str | None = None,
        overrides: Sequence[str] | Mapping[str, Any] = (),
        forgetting: tuple[str, ...] = (),
    ) -> Self:
        """Layer overrides on a settings file or, without one, on what this folder was given earlier.

        Earlier settings whose names start with one of `forgetting` are left out.
        """
        latest = flatten(overrides, "the settings") if isinstance(overrides, Mapping) else parse_overrides(overrides)
        base = {} if config is None else parse_config(Location.of(config))
        storage = resolve({key: value for key, value in (base | latest).items() if key.startswith("storage.")}).storage
        folder = Location.of(url, storage.options)
        stored = folder / _CONFIG
        if stored.exists():
            earlier = parse_config(stored, written_by_run=True)  # also refuses to overwrite someone else's file
            if config is None:
                base = {key: value for key, value in earlier.items() if not key.startswith(forgetting)}
        elif folder.is_local and folder.filesystem.isfile(folder.path):
            raise InputError(f"{folder} is a file. Name a folder for the run.")
        return cls(folder, resolve(base | latest), base | latest)

    def locate(self, url: str) -> Location:
        """Any other path or URL, with this run's storage options."""
        return Location.of(url, self.settings.storage.options)

    def staging(self, name: str) -> Staging:
        staging = Staging(self.folder, name)
        staging.finish_publishing()
        return staging

    def save_settings(self) -> None:
        """All of them, for later stages too. A stage calls this only on success, so its failure changes nothing."""
        (self.folder / _CONFIG).write_bytes(render_config(self.settings, self.given).encode())


def fingerprint(*parts: Any) -> str:
    """A short hash of JSON values, to tell whether a stage's inputs have changed."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
