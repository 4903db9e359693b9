"""The first pass of `prepare` and `infer`: every part of the sources, read into blocks on the cluster."""

from functools import partial

from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.blocks import Job, PartResult, tokenise_part
from topictree.pipeline.corpus.provenance import Recipe
from topictree.pipeline.corpus.reading.parts import PART_BYTES
from topictree.pipeline.corpus.sample import find_cutoffs
from topictree.pipeline.corpus.summary import counted
from topictree.pipeline.progress import Progress
from topictree.pipeline.storage import Location

_FEW_TEXT_FILES = 100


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
