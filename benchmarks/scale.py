"""Every stage on eight copies of arxiv under new ids, and on a tenth as many documents, from and to MinIO.

Settings are the defaults. Two workers are limited to 2 GiB each.
"""

import gzip
import json
import os
import tempfile
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from isal import igzip

from benchmarks.corpora import folder_arguments
from benchmarks.limited import in_new_process, limited_workers, peak_bytes
from tests.minio import client_environment, running_minio
from topictree.pipeline.corpus.prepare import prepare
from topictree.pipeline.evaluation.evaluate import evaluate
from topictree.pipeline.inference.infer import infer
from topictree.pipeline.progress import Progress
from topictree.pipeline.report.report import report
from topictree.pipeline.run import Run
from topictree.pipeline.settings import ClusterSettings
from topictree.pipeline.storage import Location
from topictree.pipeline.training.stored import StoredModel
from topictree.pipeline.training.train import train

SIZES = {"tenth": (1, 0.8), "one": (1, 1.0), "full": (8, 1.0)}
"""How many copies, of what share of the documents."""
WORKER_LIMIT = 2 << 30
SCORES = ("nodes", "npmi", "clnpmi", "topic_uniqueness", "overlap_rate", "perplexity")
KEY, SECRET = "benchmark", "benchmark-secret"


@dataclass(frozen=True)
class Stage:
    seconds: float
    passes: int
    microseconds_a_document: float
    """For each pass. nTSNTM's is that of its epochs alone, because its set-up would flatter the larger corpus."""
    worker_bytes: int
    client_bytes: int
    exchanged_bytes: int


def upload(folder: Path, size: str) -> None:
    """A document's split follows from its original id, so no copy of a test document is trained on."""
    copies, share = SIZES[size]
    for file in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(file) as lines:
            records = [json.loads(line) for line in lines]
        draws = [divmod(zlib.crc32(record["id"].encode()) % 2000, 20) for record in records]
        splits = ["validation", "test", "test", *["train"] * 17]
        chosen = [own | {"split": splits[b]} for own, (a, b) in zip(records, draws, strict=True) if a < 100 * share]
        for copy in range(copies):
            text = "".join(json.dumps(record | {"id": f"{copy}/{record['id']}"}) + "\n" for record in chosen)
            Location.of(f"s3://scale/{size}/{copy}-{file.name}").write_bytes(igzip.compress(text.encode(), 1))


def measure(size: str) -> dict[str, Stage]:
    run, sources, progress = Run.open(f"s3://scale/run-{size}"), [f"s3://scale/{size}"], Progress()
    stages: dict[str, Stage] = {}
    with limited_workers(WORKER_LIMIT) as cluster:
        work: dict[str, Callable[[], Any]] = {
            "prepare": lambda: prepare(run, sources, cluster, progress),
            "ntsntm": lambda: train(run, "ntsntm", cluster, progress),
            "treelad": lambda: train(run, "treelad", cluster, progress),
            "evaluate": lambda: evaluate(run, cluster, progress),
            "report": lambda: report(run, cluster, progress),
            "infer": lambda: infer(
                run, StoredModel.open(run.folder, "ntsntm"), sources, run.folder / "placed", cluster, progress
            ),
        }
        summaries = {}
        for name, stage in work.items():
            started = time.perf_counter()
            summaries[name] = summary = stage()
            seconds, documents = time.perf_counter() - started, summaries["prepare"].documents
            gang = getattr(summary, "gang", None)
            history = StoredModel.open(run.folder, name).history() if gang else [{}]
            in_passes = sum(one["seconds"] for one in history) if name == "ntsntm" else seconds
            stages[name] = Stage(
                seconds,
                len(history),
                1e6 * in_passes / documents / len(history),
                max(cluster.client.run(peak_bytes).values()),
                peak_bytes(),
                gang.bytes_exchanged if gang else 0,
            )
            waits = f"; gang {gang.seconds:.0f} s, {gang.seconds_exchanging:.0f} s of it exchanging" if gang else ""
            print(f"{size}, {name}: {describe(stages[name], documents)}{waits}", flush=True)
    job = sum(stage.seconds for name, stage in stages.items() if name != "infer")
    print(f"{size}: {documents:,} documents; the whole job, without infer, in {job / 60:.1f} minutes")
    for name, entry in summaries["evaluate"].metrics.items():
        labels = {key: round(own["lrap"], 3) for key, own in (entry.get("labels") or {}).items() if type(own) is dict}
        print(f"  {name}:", ", ".join(f"{score} {entry[score]:.4g}" for score in SCORES), labels or "", flush=True)
    return stages


def describe(stage: Stage, documents: int) -> str:
    return (
        f"{stage.seconds:.0f} s, {documents / stage.seconds:,.0f} documents a second; {stage.passes} passes at "
        f"{stage.microseconds_a_document:.1f} µs a document; worker {stage.worker_bytes >> 20} MiB, "
        f"client {stage.client_bytes >> 20} MiB; {stage.exchanged_bytes / 1e9:.2f} GB exchanged"
    )


def compare(small: dict[str, Stage], large: dict[str, Stage]) -> None:
    cache = ClusterSettings().cache_mb << 20
    for name, (before, after) in {name: (small[name], large[name]) for name in small}.items():
        slower = after.microseconds_a_document / before.microseconds_a_document
        beyond = max(after.worker_bytes - before.worker_bytes - cache, 0) / before.worker_bytes
        print(
            f"{name}: time for a document and pass {slower - 1:+.0%} (at most +15%); worker's memory "
            f"{after.worker_bytes / before.worker_bytes - 1:+.0%}, or {beyond:+.0%} beyond the cache (at most +25%); "
            f"client's {after.client_bytes / before.client_bytes - 1:+.0%}"
        )


def main() -> None:
    parser = folder_arguments(__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=["tenth", "full"])
    arguments, results = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder, running_minio(Path(folder), KEY, SECRET) as endpoint:
        os.environ.update(client_environment(endpoint, KEY, SECRET))
        Location.of("s3://scale").filesystem.mkdir("scale")
        for size in arguments.sizes:
            upload(arguments.data / "arxiv", size)
            results[size] = in_new_process(measure, size)
    if results.keys() >= {"tenth", "full"}:
        compare(results["tenth"], results["full"])


if __name__ == "__main__":
    main()
