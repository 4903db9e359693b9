"""From a prepared corpus back to its sources, for what the shards lack: a document's whole text, or its vector."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.errors import Cure, InputError, Preparing
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.ingest.blocks import Block, batched, parts_of
from topictree.pipeline.ingest.recipe import Recipe
from topictree.pipeline.ingest.splits import draw
from topictree.pipeline.run_folder.corpus import BAG_COLUMNS, Corpus, of_split
from topictree.pipeline.run_folder.provenance import Provenance
from topictree.pipeline.run_folder.run import Run, stored_settings
from topictree.pipeline.settings.configuration import resolve
from topictree.pipeline.sources.fields import listed
from topictree.pipeline.sources.listing import Part
from topictree.pipeline.sources.reader import Reading
from topictree.pipeline.sources.records import Document, Findings
from topictree.pipeline.sources.values import unboxed
from topictree.pipeline.text.tokenizer import Tokenizer

Hashes = NDArray[np.uint64]
Vector = NDArray[np.float32]

_MOST_CHARACTERS = 2000
"""More than an encoder reads."""
_MOST_DIMENSIONS = 8192


def maker_of(corpus: Corpus, run: Run) -> Run:
    """The run folder that holds a corpus, with its stored settings and this command's storage options."""
    folder = replace(corpus.folder, url=corpus.folder.url.removesuffix("/corpus"))
    given = stored_settings(folder)
    return Run(folder, resolve(given).model_copy(update={"storage": run.settings.storage}), given)


@dataclass(frozen=True)
class TrainingSample:
    """The first training documents with a known word. Shards are shuffled by id, so it is a random sample."""

    positions: NDArray[np.int64]
    id_draws: Hashes
    keys: Hashes
    """Of each one's id and words, since ids may repeat."""

    @classmethod
    def of(cls, corpus: Corpus, size: int) -> Self:
        columns, start = list[tuple[NDArray[Any], ...]](), 0
        for shard in corpus.manifest.shards:
            rows = corpus.read_shard(shard, ["id", "split", *BAG_COLUMNS])
            documents = of_split(rows, "train", start)
            ids = rows["id"].take(documents.positions - start).to_pylist()
            keys = _keys(ids, documents.word_starts, documents.word_ids, documents.counts)
            columns.append((documents.positions, draw(ids)["order"], keys))
            start += shard.rows
            if sum(len(own[0]) for own in columns) >= size:
                break
        return cls(*(np.concatenate(column)[:size] for column in zip(*columns, strict=True)))


def _keys(ids: list[str], starts: NDArray[np.int64], words: NDArray[np.int32], counts: NDArray[np.int32]) -> Hashes:
    entries = np.column_stack([words, counts]).astype("<i4")
    bags = (entries[start:stop].tobytes() for start, stop in pairwise(starts))
    return hashes_of([b"%d %b%b" % (len(name), name.encode(), bag) for name, bag in zip(ids, bags, strict=True)])


def hashes_of(contents: list[bytes]) -> Hashes:
    return np.frombuffer(b"".join(hashlib.blake2b(one, digest_size=8).digest() for one in contents), "<u8")


@dataclass(frozen=True)
class Originals:
    corpus: Corpus
    maker: Run
    need: str
    """Who needs the sources, and for what, in case they cannot be had."""

    def read(
        self, sample: TrainingSample, vector_field: str | None, cluster: Cluster, progress: Progress
    ) -> list[str] | list[Vector]:
        """The start of each sampled document's text or, with a field, its vector. Memory follows the sample."""
        recipe = self._recipe()
        for location in recipe.inputs.locations():
            cluster.require_visible(location)
        reading, parts = recipe.inputs.reading, recipe.inputs.parts(cluster)
        settings = reading.settings.everywhere({"keep_fields": {"vector": vector_field} if vector_field else []})
        wanted = self.corpus.for_tasks(), sample.id_draws, sample.keys, vector_field
        finder = _Finder(
            replace(reading, settings=settings), Tokenizer.from_stored(self.corpus.manifest.tokenizer), *wanted
        )
        title = "Reading vectors" if vector_field else "Reading texts to encode"
        with progress.step(title, "bytes", sum(part.size for part in parts)) as step:
            results = cluster.gather(finder.find, parts, lambda part: step.advance(part.size))
        total = _Found({}, {})
        for result in results:
            total.add(result, finder.takes_last)
        total.require_equal_lengths()
        if not total.values.keys() >= set(keys := sample.keys.tolist()):
            raise self._changed()
        return [total.values[key] for key in keys]

    def _recipe(self) -> Recipe:
        provenance = Provenance.read(self.corpus.folder)
        if provenance is None:
            raise InputError(f"{self.need}, but {self.corpus.folder} does not name its sources.", self._cure)
        try:
            recipe = Recipe.of(self.maker, provenance.sources)
        except InputError as error:
            raise InputError(f"{self.need} behind {self.corpus.folder}. {error}", self._cure) from error
        # Where a store keeps no versions, only the sampled documents' words can show a change.
        has_versions = all(file.version for source in recipe.inputs.sources for file in source.files)
        if has_versions and recipe.fingerprint != provenance.inputs_fingerprint:
            raise self._changed()
        return recipe

    def _changed(self) -> InputError:
        since = f"since {self.corpus.folder} was prepared"
        return InputError(f"{self.need}, but the sources or the corpus settings have changed {since}.", self._cure)

    @property
    def _cure(self) -> Cure:
        return Cure("Run {} again, on the sources as they are now.", Preparing(str(self.maker.folder)))


@dataclass(frozen=True)
class _Found:
    values: dict[int, Any]
    """By the sample's keys."""
    lengths: dict[int, tuple[int, str]]
    """For each length, how many vectors have it, and the first document."""

    def add(self, later: "_Found", takes_last: bool) -> None:
        self.values.update({key: own for key, own in later.values.items() if takes_last or key not in self.values})
        for length, (count, document) in later.lengths.items():
            earlier, first = self.lengths.get(length, (0, document))
            self.lengths[length] = earlier + count, first

    def require_equal_lengths(self) -> None:
        if len(self.lengths) > 1:
            usual, *_, odd = sorted(self.lengths, key=lambda length: -self.lengths[length][0])
            raise InputError(
                f"The document {self.lengths[odd][1]} has a vector of length {odd:,}, but most have {usual:,}. "
                "All vectors in corpus.embedding_field must come from one encoder."
            )


@dataclass(frozen=True)
class _Finder:
    reading: Reading
    tokenizer: Tokenizer
    corpus: Corpus
    id_draws: Hashes
    keys: Hashes
    vector_field: str | None

    @property
    def takes_last(self) -> bool:
        return self.reading.settings.repeated_ids == "last"

    def find(self, part: Part) -> _Found:
        found, findings = _Found({}, {}), Findings()
        words, keys = self.corpus.vocabulary()["word"].combine_chunks(), set(self.keys.tolist())
        for documents, _ in batched(self.reading.documents(part, findings)):
            is_wanted = np.isin(draw(document.id for document in documents)["order"], self.id_draws)
            if self.vector_field and not self.reading.settings.sample:  # a fault must not hide outside the sample
                for document in (one for one in documents if one.counts or one.text.strip()):
                    found.add(_Found({}, {len(self._vector(document, findings)): (1, _named(document))}), False)
            for key, document, text in self._keyed([documents[row] for row in np.flatnonzero(is_wanted)], words):
                if key in keys:
                    found.add(self._found_in(key, document, text, findings), self.takes_last)
        return found

    def _keyed(self, documents: list[Document], words: pa.Array) -> Iterator[tuple[int, Document, str]]:
        """The key, document and text of each row that these documents have in the shards."""
        if documents:
            bags = Block.of(documents, self.tokenizer, 0, [])[0].words.under(words)[0]
            rows = [(document, text) for document in documents for text in parts_of(document, self.tokenizer)]
            keys = _keys([document.id for document, _ in rows], bags.starts, bags.ids, bags.counts)
            yield from ((key, *row) for key, row in zip(keys.tolist(), rows, strict=True))

    def _found_in(self, key: int, document: Document, text: str, findings: Findings) -> _Found:
        if self.vector_field:
            vector = self._vector(document, findings)
            return _Found({key: vector}, {len(vector): (1, _named(document))})
        if document.counts is not None:
            raise InputError(
                f"{document.source} holds counts of words, but ntsntm.embeddings encodes running text. "
                "Prepare the text itself, or set ntsntm.embeddings=null."
            )
        return _Found({key: text[:_MOST_CHARACTERS]}, {})

    def _vector(self, document: Document, findings: Findings) -> Vector:
        try:
            return as_vector((document.kept or {}).get("vector"))
        except ValueError as problem:
            is_met = self.vector_field in findings.fields
            fields = "" if is_met else f" The first record's fields are: {listed(findings.other_fields)}."
            raise InputError(
                f"The document {_named(document)} has {problem} in {self.vector_field!r}.{fields} "
                "corpus.embedding_field must hold a list of numbers for each document with text."
            ) from None


def _named(document: Document) -> str:
    return f"{document.id[:80]!r} ({document.source}, record {document.record})"


def as_vector(value: Any) -> Vector:
    """From a list, or from one as JSON, NumPy or PostgreSQL write it in text. A ValueError says what it is instead."""
    if isinstance(value, pa.ListScalar) and value.is_valid and pa.types.is_floating(value.type.value_type):
        value = value.values.to_numpy(zero_copy_only=False)
    if isinstance(value := unboxed(value), str):
        if "..." in value:
            raise ValueError("a vector that was shortened with '...' when it was written")
        value = value.strip().strip("[]{}()").replace(",", " ").split()
    vector = None
    with suppress(TypeError, ValueError, OverflowError), np.errstate(over="ignore"):
        vector = np.array([] if value is None else value, np.float32)
    if vector is None or vector.ndim != 1 or len(vector) == 1:
        raise ValueError("something other than a list of numbers")
    if not len(vector):
        raise ValueError("no vector")
    if len(vector) > _MOST_DIMENSIONS:
        raise ValueError(f"a vector of more than {_MOST_DIMENSIONS:,} numbers")
    if not np.isfinite(vector).all():
        raise ValueError("a vector with NaN, a null or an infinity")
    return vector
