"""A sentence-transformers model, run on the workers as a gang, which gives each GPU to one of them."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa
import safetensors.numpy
from numpy.typing import NDArray

from topictree.errors import Cure, InputError, Setting
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.gang.gang import Gang
from topictree.pipeline.cluster.gang.member import Member
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.run import Run, fingerprint
from topictree.pipeline.settings.sections import ClusterSettings
from topictree.pipeline.stages.train.feed import release_freed_memory
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.stores import File

_MOST_TOKENS = 128
_TEXTS_IN_A_PIECE = 256
"""Pieces are the same on any number of workers, and so are the vectors. A stopped run finds its pieces again."""
_CORRECT = Cure("Correct {}, which takes a model's name on Hugging Face, or its folder.", Setting("ntsntm.embeddings"))


@dataclass(frozen=True)
class Encoder:
    model: str | Location
    """Its name on the hub, or its folder."""
    version: str
    """Changes with the name, or with a file in the folder."""

    @classmethod
    def named(cls, name: str, run: Run) -> Self:
        if not name.startswith(("/", ".", "~")) and "://" not in name:
            return cls(name, fingerprint(name, _MOST_TOKENS))
        folder = run.locate(name)
        with folder.explaining("list"):
            files = [File.of(path[len(folder.path) + 1 :], info) for path, info in sorted(folder.listing().items())]
        if not (files := [file for file in files if file.path and _is_part_of_model(file.path)]):
            raise InputError(f"There is no model in the folder {folder}.", _CORRECT)
        return cls(folder, fingerprint(files, _MOST_TOKENS))

    def encode(
        self, texts: list[str], scratch: Location, settings: ClusterSettings, cluster: Cluster, progress: Progress
    ) -> NDArray[np.float32]:
        if isinstance(self.model, Location):
            cluster.require_visible(self.model)
        folder = scratch / fingerprint(self.version, texts)
        (folder / "texts.parquet").write_table(pa.table({"text": texts}))
        with progress.step("Encoding documents", "documents", len(texts)) as step:
            Gang(cluster, settings, True, step.update, progress.note).run(partial(self._encode_as_rank, folder))
        pieces = ((folder / str(start)).read_bytes() for start in range(0, len(texts), _TEXTS_IN_A_PIECE))
        vectors = np.concatenate([safetensors.numpy.load(piece)["vectors"] for piece in pieces])
        if not np.isfinite(vectors).all():
            raise InputError(f"The encoder {self.model} gives vectors with NaN or an infinity.", _CORRECT)
        return vectors

    def _encode_as_rank(self, folder: Location, member: Member) -> None:
        try:
            self._encode_pieces(folder, member)
        finally:
            release_freed_memory()

    def _encode_pieces(self, folder: Location, member: Member) -> None:
        group, excused = member.group, member.watch.excused
        with excused():
            texts = (folder / "texts.parquet").read_table()["text"].to_pylist()
            model = self._load(member)
        for first in range(0, len(texts), stride := group.size * _TEXTS_IN_A_PIECE):
            member.report(first, len(texts))
            start = first + group.rank * _TEXTS_IN_A_PIECE
            with excused():
                if (own := texts[start : start + _TEXTS_IN_A_PIECE]) and not (folder / str(start)).exists():
                    vectors = np.asarray(model.encode(own, show_progress_bar=False), np.float32)
                    (folder / str(start)).write_bytes(safetensors.numpy.save({"vectors": vectors}))
            group.sum_in_place(np.zeros(1))  # the first rank reports for all, so they keep in step
            member.report(min(first + stride, len(texts)), len(texts))

    def _load(self, member: Member) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
            from transformers.utils import logging
        except ImportError as error:
            raise InputError(
                f"ntsntm.embeddings needs sentence-transformers ({error}). "
                "Run `pip install 'topictree[embeddings]'`, on every worker."
            ) from None
        with self._name_or_path(member.local_directory) as name, _without_bars(logging.set_tqdm_hook):
            try:
                model = SentenceTransformer(name, device=member.device, trust_remote_code=False)
            except Exception as error:  # each layer of the library has its own
                reason = str(error).strip().partition("\n")[0].rstrip(".")
                if "trust_remote_code" in str(error):
                    reason = "it brings code of its own, which topictree never runs"
                raise InputError(f"The encoder {self.model} cannot be loaded: {reason}.", _CORRECT) from None
        if _MOST_TOKENS < (model.max_seq_length or 0) < np.inf:  # a table of word vectors has no limit to set
            model.max_seq_length = _MOST_TOKENS
        return model

    @contextmanager
    def _name_or_path(self, local_directory: str) -> Iterator[str]:
        if isinstance(self.model, str) or self.model.is_local:
            yield str(self.model)
            return
        with tempfile.TemporaryDirectory(dir=local_directory) as copy:
            for name in filter(_is_part_of_model, self.model.files()):
                (Location(copy) / name).write_bytes((self.model / name).read_bytes())
            yield copy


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
