"""Peak memory of prepare's client and workers: on a corpus, on ten copies of it, and on 20 million distinct tokens.

Usage: python -m benchmarks.prepare_memory FOLDER
"""

import argparse
import gzip
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
from isal import igzip

from benchmarks.limited import in_new_process, limited_workers, peak_bytes
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.prepare.prepare import prepare

COPIES = 10
ALLOWED_GROWTH = 1.15
WORKER_LIMIT = 1 << 30
JUNK_FILES, JUNK_DOCUMENTS_IN_A_FILE, JUNK_TOKENS_IN_A_DOCUMENT = 4, 25_000, 200


def prepare_on_limited_workers(source: Path, out: Path, overrides: list[str]) -> tuple[int, int]:
    with limited_workers(WORKER_LIMIT) as cluster:
        started = time.perf_counter()
        summary = prepare(Run.open(str(out), overrides=overrides), [str(source)], cluster, Progress(quiet=True))
        client, worker = peak_bytes(), max(cluster.client.run(peak_bytes).values())
    print(f"{source.name}: {summary.documents:,} documents in {time.perf_counter() - started:.0f} s;", end=" ")
    print(f"client {client >> 20} MiB, larger worker {worker >> 20} MiB", flush=True)
    return client, worker


def measure(source: Path, out: Path, *overrides: str) -> tuple[int, int]:
    return in_new_process(prepare_on_limited_workers, source, out, list(overrides))


def write_copies(folder: Path, target: Path) -> None:
    target.mkdir()
    for file in sorted(folder.glob("*.jsonl.gz")):
        with gzip.open(file) as lines:
            records = [json.loads(line) for line in lines]
        for copy in range(COPIES):
            text = "".join(json.dumps(record | {"id": f"{copy}/{record['id']}"}) + "\n" for record in records)
            (target / f"{copy}-{file.name}").write_bytes(igzip.compress(text.encode(), 1))


def write_junk(target: Path) -> dict[str, tuple[int, int]]:
    """Tokens that occur once, around words in two or more documents anywhere. Returns those words' true counts."""
    target.mkdir()
    rng, documents, tokens, serial = random.Random(0), Counter[str](), Counter[str](), 0
    for number in range(JUNK_FILES):
        with igzip.open(target / f"{number}.jsonl.gz", "wt", 1) as file:
            for _ in range(JUNK_DOCUMENTS_IN_A_FILE):
                junk = range(serial, serial := serial + JUNK_TOKENS_IN_A_DOCUMENT)
                words = [f"word{rng.randrange(100_000)}" for _ in range(3)] * rng.randint(1, 3)
                documents.update(set(words))
                tokens.update(words)
                text = " ".join([*(f"x{token * 2654435761 % 2**40:010x}" for token in junk), *words])
                file.write(json.dumps({"text": text, "split": "train"}) + "\n")
    return {word: (count, tokens[word]) for word, count in documents.items() if count >= 2}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds *.jsonl.gz files with id and text fields")
    folder = parser.parse_args().folder
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        write_copies(folder, scratch / "ten-copies")
        small, large = measure(folder, scratch / "small"), measure(scratch / "ten-copies", scratch / "large")
        growth = [after / before for before, after in zip(small, large, strict=True)]
        print(f"At {COPIES} times the input: client {growth[0]:.2f} times, worker {growth[1]:.2f} times")

        expected = write_junk(scratch / "junk")
        settings = ("corpus.min_df=2", "corpus.vocabulary_size=null", "corpus.validation_share=0")
        _, worker = measure(scratch / "junk", scratch / "counted", *settings)
        rows = pq.read_table(scratch / "counted/corpus/vocabulary.parquet").to_pylist()
        is_exact = {row["word"]: (row["document_count"], row["token_count"]) for row in rows} == expected
        print(f"Counts of the {len(expected):,} words among the junk are {'exact' if is_exact else 'WRONG'}")
    sys.exit(0 if max(growth) <= ALLOWED_GROWTH and is_exact and worker < WORKER_LIMIT else 1)


if __name__ == "__main__":
    main()
