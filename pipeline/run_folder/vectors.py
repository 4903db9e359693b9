"""The vectors of a sample of documents, kept in the run folder so that they are encoded once."""

import hashlib
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel

from topictree.errors import InputError
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.manifests import require_format

VECTORS = "ntsntm-vectors.safetensors"
FORMAT = 1
_MARK = "topictree"
_LONGEST_HEADER = 1 << 16


class VectorStamp(BaseModel, frozen=True):
    origin: str
    """A hash of the corpus, its sources' versions and the encoder, which takes no pass over the documents."""
    content: str
    """A hash of the encoder and the sample's texts, or of the given vectors."""


class EncoderPin(BaseModel, frozen=True):
    """What an encoder's name stood for when a model learned from its vectors. A model of format 2 does not say."""

    content: str | None = None
    """Its commit on the hub, or a hash of its folder."""
    prefix: str | None = None
    """Put before each text. None leaves that to the encoder."""


class VectorHeader(BaseModel, frozen=True):
    format: int = FORMAT
    stamp: VectorStamp
    corpus_fingerprint: str
    encoder: str | None
    """A hash of it. None for vectors that the user gave."""
    sha256: str = ""


@dataclass(frozen=True)
class SampleVectors:
    header: VectorHeader
    positions: NDArray[np.int64]
    """The documents' rows in the corpus, ascending."""
    hashes: NDArray[np.uint64]
    """Of each one's text, by which its vector is found again after the corpus has changed."""
    vectors: NDArray[np.float32]


@dataclass(frozen=True)
class VectorFile:
    run: Location

    @property
    def file(self) -> Location:
        return self.run / VECTORS

    def header(self) -> VectorHeader | None:
        """None if there is no file, or someone else's."""
        if not self.file.exists():
            return None
        stored: Any = None
        with self.file.open() as content:
            text = content.read(min(int.from_bytes(content.read(8), "little"), _LONGEST_HEADER))
        with suppress(ValueError, KeyError, TypeError):
            stored = json.loads(json.loads(text)["__metadata__"][_MARK])
        if stored is None:
            return None
        require_format(stored, FORMAT, self.file)
        return VectorHeader.model_validate(stored)

    def require_replaceable(self) -> None:
        if self.file.exists() and self.header() is None:
            raise InputError(
                f"{self.file} was not written by topictree, and lies where the documents' vectors would go. "
                "Move it away, or choose another folder for the run."
            )

    def read(self) -> SampleVectors | None:
        """None also if it is damaged, since it can be made again."""
        if header := self.header():
            with suppress(safetensors.SafetensorError):
                arrays = safetensors.numpy.load(self.file.read_bytes())
                if _checksum(arrays) == header.sha256:
                    return SampleVectors(header, **arrays)
        return None

    def load(self) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        if (stored := self.read()) is None:
            raise InputError(f"{self.file} has been removed or damaged. Run the same command again.")
        return stored.positions, stored.vectors

    def write(self, sample: SampleVectors) -> None:
        self.require_replaceable()
        arrays = {name: np.ascontiguousarray(getattr(sample, name)) for name in ("positions", "hashes", "vectors")}
        header = sample.header.model_copy(update={"sha256": _checksum(arrays)})
        self.file.write_bytes(safetensors.numpy.save(arrays, {_MARK: header.model_dump_json()}))

    def remove_unless_for(self, corpus_fingerprint: str) -> None:
        if (header := self.header()) and header.corpus_fingerprint != corpus_fingerprint:
            self.file.remove()


def _checksum(arrays: dict[str, NDArray[Any]]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        digest.update(arrays[name].data)
    return digest.hexdigest()
