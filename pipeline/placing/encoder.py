"""A sentence-transformers model, by its name or its folder."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from topictree.errors import Cure, InputError, Setting
from topictree.pipeline.run_folder.run import Run, fingerprint
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.stores import File

_MOST_TOKENS = 128


@dataclass(frozen=True)
class Encoder:
    model: str | Location
    """Its name on the hub, or its folder."""
    version: str
    """Changes with the name, or with a file in the folder."""
    section: str
    """Of the setting that names it."""

    def __hash__(self) -> int:
        return hash(self.version)

    @classmethod
    def named(cls, name: str, run: Run, section: str) -> Self:
        if not name.startswith(("/", ".", "~")) and "://" not in name:
            return cls(name, fingerprint(name, _MOST_TOKENS), section)
        folder = run.locate(name)
        with folder.explaining("list"):
            files = [File.of(path[len(folder.path) + 1 :], info) for path, info in sorted(folder.listing().items())]
        if not (files := [file for file in files if file.path and _is_part_of_model(file.path)]):
            raise InputError(f"There is no model in the folder {folder}.", _cure(section))
        return cls(folder, fingerprint(files, _MOST_TOKENS), section)

    def load(
        self, device: str = "cpu", local_directory: str | None = None
    ) -> Callable[[list[str]], NDArray[np.float32]]:
        try:
            from sentence_transformers import SentenceTransformer
            from transformers.utils import logging
        except ImportError as error:
            raise InputError(
                f"{self.section}.embeddings needs sentence-transformers ({error}). "
                "Run `pip install 'topictree[embeddings]'`, on every worker."
            ) from None
        with self._name_or_path(local_directory) as name, _without_bars(logging.set_tqdm_hook):
            try:
                model = SentenceTransformer(name, device=device, trust_remote_code=False)
            except Exception as error:  # each layer of the library has its own
                reason = str(error).strip().partition("\n")[0].rstrip(".")
                if "trust_remote_code" in str(error):
                    reason = "it brings code of its own, which topictree never runs"
                raise InputError(f"The encoder {self.model} cannot be loaded: {reason}.", _cure(self.section)) from None
        if _MOST_TOKENS < (model.max_seq_length or 0) < np.inf:  # a table of word vectors has no limit to set
            model.max_seq_length = _MOST_TOKENS
        return partial(self._encode, model)

    def _encode(self, model: Any, texts: list[str]) -> NDArray[np.float32]:
        vectors = np.asarray(model.encode(texts, show_progress_bar=False), np.float32)
        if not np.isfinite(vectors).all():
            raise InputError(f"The encoder {self.model} gives vectors with NaN or an infinity.", _cure(self.section))
        return vectors

    @contextmanager
    def _name_or_path(self, local_directory: str | None) -> Iterator[str]:
        if isinstance(self.model, str) or self.model.is_local:
            yield str(self.model)
            return
        with tempfile.TemporaryDirectory(dir=local_directory) as copy:
            for name in filter(_is_part_of_model, self.model.files()):
                (Location(copy) / name).write_bytes((self.model / name).read_bytes())
            yield copy


def _cure(section: str) -> Cure:
    return Cure(
        "Correct {}, which takes a model's name on Hugging Face, or its folder.", Setting(f"{section}.embeddings")
    )


def _is_part_of_model(path: str) -> bool:
    """git and the hub's client keep their own state in hidden folders."""
    return not any(name.startswith(".") for name in path.split("/"))


@contextmanager
def _without_bars(set_hook: Callable[..., Any]) -> Iterator[None]:
    """Each worker would draw its own over the command's."""
    before = set_hook(lambda bar, arguments, keywords: bar(*arguments, **keywords | {"disable": True}))
    try:
        yield
    finally:
        set_hook(before)
