"""The first pass of `prepare` and `infer`: every part of the sources, read into blocks on the cluster."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import msgspec
import numpy as np
import pyarrow as pa

from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.blocks import Block, BlockInfo, batched
from topictree.pipeline.corpus.bundles import write_bundle
from topictree.pipeline.corpus.reading.parts import PART_BYTES, Part
from topictree.pipeline.corpus.reading.reader import Reading
from topictree.pipeline.corpus.reading.records import Document, Findings, Rejection
from topictree.pipeline.corpus.recipe import Recipe
from topictree.pipeline.corpus.rejections import REJECTION_SCHEMA
from topictree.pipeline.corpus.sample import Cutoff, find_cutoffs, in_sample
from topictree.pipeline.corpus.splits import CLAIMS
from topictree.pipeline.corpus.summary import counted
from topictree.pipeline.corpus.text.tokenizer import Tokenizer
from topictree.pipeline.progress import Progress
from topictree.pipeline.storage import Location

_FEW_TEXT_FILES = 100


class PartResult(msgspec.Struct):
    """Stored last, so that it marks the part as done."""

    blocks: list[BlockInfo] = []
    rejection_files: list[str] = []
    rejected: int = 0
    first_rejection: Rejection | None = None
    outside_sample: int = 0
    documents_by_claim: list[int] = msgspec.field(default_factory=lambda: [0] * len(CLAIMS))
    findings: Findings = msgspec.field(default_factory=Findings)
    reused: int = 0

    def add(self, other: "PartResult") -> None:
        self.blocks += other.blocks
        self.rejection_files += other.rejection_files
        self.rejected += other.rejected
        self.first_rejection = self.first_rejection or other.first_rejection
        self.outside_sample += other.outside_sample
        self.documents_by_claim = np.add(self.documents_by_claim, other.documents_by_claim).tolist()
        self.findings.add(other.findings)
        self.reused += other.reused


@dataclass(frozen=True)
class Job:
    part: Part
    name: str
    """A hash of all that the result depends on."""
    cutoff: Cutoff | None


def tokenise_sources(
    recipe: Recipe, blocks: Location, cluster: Cluster, progress: Progress, part_bytes: int = PART_BYTES
) -> tuple[PartResult, list[str]]:
    """Returns the parts' results in the order of the files, and notes for the user."""
    reading, notes = recipe.inputs.reading, []
    parts = recipe.inputs.parts(cluster, part_bytes)
    cutoffs = find_cutoffs(reading, parts, cluster, progress)
    jobs = [Job(part, recipe.part_fingerprint(part, cut), cut) for part, cut in zip(parts, cutoffs, strict=True)]
    task, total = partial(tokenise_part, reading, recipe.tokenizer, blocks), PartResult()
    total.findings.add(recipe.inputs.findings)
    with progress.step("Reading", "bytes", sum(part.size for part in parts)) as step:
        for result in cluster.gather(task, jobs, lambda job: step.advance(job.part.size)):
            total.add(result)
    if total.reused:
        progress.note(f"Reused {total.reused:,} of {counted(len(jobs), 'part')} from the stopped run.")
    if reading.settings.format == "auto" and 0 < total.findings.formats.get("text", 0) < _FEW_TEXT_FILES:
        notes.append("Each plain text file is one document. For one on each line, set corpus.format=lines.")
    return total, notes


def tokenise_part(reading: Reading, tokenizer: Tokenizer, scratch: Location, job: Job) -> PartResult:
    done = scratch / f"{job.name}.json"
    if done.exists():
        try:
            return msgspec.structs.replace(msgspec.json.decode(done.read_bytes(), type=PartResult), reused=1)
        except msgspec.DecodeError:
            pass  # cut short by a power failure, so read the part again
    settings, result = reading.settings, PartResult()
    outcomes = reading.documents(job.part, result.findings)

    def sampled(cutoff: Cutoff) -> Iterator[Document | Rejection]:
        for outcome, chosen in in_sample(outcomes, cutoff):
            result.outside_sample += not chosen
            if chosen:
                yield outcome

    for index, (documents, rejections) in enumerate(batched(sampled(job.cutoff) if job.cutoff else outcomes)):
        name = f"{job.name}-{index}"
        if rejections:
            rows = pa.Table.from_pylist([msgspec.structs.asdict(one) for one in rejections], REJECTION_SCHEMA)
            write_bundle(scratch / f"{name}.rejected", [rows])
            first = rejections[0]
            result.add(PartResult([], [f"{name}.rejected"], len(rejections), first))
        if documents:
            block, kept_types = Block.of(documents, tokenizer, settings.excerpt_length, settings.all_kept_columns)
            block.write(scratch / name)
            sizes = len(block.words.words), len(block.labels.words), block.words.largest_count, block.carried.nbytes
            info = BlockInfo(name, len(documents), len(block.words.ids) + len(block.labels.ids), *sizes, kept_types)
            claims = np.bincount(block.origins["claim"].to_numpy(), minlength=len(CLAIMS)).tolist()
            result.add(PartResult([info], documents_by_claim=claims))
            del block
        documents.clear()  # before the next batch is read
    done.write_bytes(msgspec.json.encode(result))
    return result
