"""Add a run folder in today's formats, with edits, names and titles: python -m tests.stored.write version-N"""

import json
import os
import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.commands import command
from tests.pipeline.servers import serving
from tests.pipeline.stages.name.test_name import completion
from topictree import Tree
from topictree.pipeline.storage.location import Location

HERE = Path(__file__).parent
SOURCE = "posts.jsonl"
SETTINGS = [
    *("corpus.keep_fields=[year]", "corpus.excerpt_length=40", "corpus.stop_words=[en, fr]"),
    *("ntsntm.widths=[3, 7]", "ntsntm.epochs=30", "ntsntm.embedding_size=8", "treelad.sweeps=10"),
]


def write(run: Path) -> None:
    source = f"memory://{SOURCE}"  # so that no path of this machine is stored
    Location.of(source).write_bytes((HERE / SOURCE).read_bytes())
    command("run", source, "--out", run, *(f"--set={setting}" for setting in SETTINGS))

    tree = Tree.load(run, "ntsntm")
    tops, leaves = tree.levels[1], tree.leaves
    for edit in (
        ("merge", leaves[0].id, leaves[1].id),
        ("split", leaves[0].id, "--into", 2),
        ("drop", leaves[-1].id),
        ("group", tops[1].id, tops[2].id, "--name", "A group"),
    ):
        command("edit", run, *edit, "--model=ntsntm")
    command("edit", run, "name", "id:1", "A name", "--model=treelad")

    reply = json.dumps({"topics": [{"id": 0, "title": "Everything", "description": "All of it."}]})
    with serving(lambda _: completion(reply)) as site:
        command("name", run, "--model=ntsntm", f"--set=names.endpoint={site}/v1", "--set=names.model=small")
    command("evaluate", run)
    command("report", run)
    command("infer", run, source, "--model=ntsntm", "--out", run / "placed")


if __name__ == "__main__":
    if len(sys.argv) != 2 or (HERE / sys.argv[1]).exists():
        sys.exit("Name a folder that tests/stored lacks. One that a release wrote must never be rewritten.")
    os.environ["OPENAI_API_KEY"] = "dummy"
    with TemporaryDirectory() as scratch:
        write(Path(scratch) / "run")
        shutil.copytree(Path(scratch) / "run", HERE / sys.argv[1])
