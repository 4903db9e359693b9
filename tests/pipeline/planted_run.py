"""A run with both models, each of which has found the three branches and nine leaves of a planted tree."""

import pandas as pd

from tests.commands import command
from tests.pipeline.runs import write_jsonl
from tests.planted import PlantedTree, owner
from topictree import Tree

MODELS = ("ntsntm", "treelad")
_SETTINGS = ("corpus.tokenizer=whitespace", "corpus.keep_fields=[year, leaf]", "treelad.sweeps=10")
_SIZES = ("ntsntm.embedding_size=32", "ntsntm.widths=[3, 9]")


def planted_records(count=540, seed=0):
    records = PlantedTree().records(count, seed=seed)
    for number, record in enumerate(records):
        leaf = max((word.partition("_")[0] for word in record["text"].split()), key=len)
        record |= {"labels": [leaf[:2], leaf], "year": 2000 + int(leaf[1]) + number % 2, "leaf": leaf}
    return records


def planted_run(folder, *more):
    source = write_jsonl(folder / "docs.jsonl", planted_records())
    command("run", source, "--out", folder / "run", *(f"--set={pair}" for pair in (*_SETTINGS, *_SIZES, *more)))
    return folder


def ids_of(run, model):
    """Each node's id, by its planted name."""
    return {node.label or owner(node.words): node.id for node in Tree.load(run, model)} | {"n": 0}


def documents_of(run, model):
    return pd.read_parquet(run / model / "documents").set_index("id").sort_index()


def as_lists(frame):
    return {column: [getattr(cell, "tolist", lambda own=cell: own)() for cell in frame[column]] for column in frame}
