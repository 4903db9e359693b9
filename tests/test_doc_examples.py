"""The manual's commands and Python, run on generated text. Those that need other hosts are tested in tests/deploy."""

import re
import shlex
import shutil
import string

import pytest
from typer.testing import CliRunner

from tests.api.conftest import texts_and_labels
from tests.pipeline.runs import write_jsonl
from tests.test_docs import PAGES, ROOT
from topictree.cli import app

AS_LETTERS = str.maketrans(string.digits + "_", string.ascii_lowercase[:10] + "z")
SHORT = ["--set", "ntsntm.epochs=3", "--set", "treelad.sweeps=4"]
WITHOUT_A_CLUSTER = ("show", "export", "compare")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        shlex.split(line, comments=True)[1:] for line in lines if line.startswith("topictree ") and "://" not in line
    ]


def run(command, cluster):
    more = [] if command[0] in WITHOUT_A_CLUSTER else ["--scheduler", cluster.client.scheduler.address, *SHORT]
    result = CliRunner().invoke(app, [*command, *more], catch_exceptions=False)
    assert result.exit_code == 0, (command, result.output)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, cluster):
    """What the examples take for granted."""
    folder = tmp_path_factory.mktemp("examples")
    for name, seed in (("docs.jsonl", 0), ("new.jsonl", 1), ("data/news.jsonl", 2)):
        records = [
            {"id": str(number), "text": text.translate(AS_LETTERS), "labels": labels, "tags": labels[:1]}
            | {"year": 2019 + number % 3, "title": "A title", "policy_area": labels[0]}
            for number, (text, labels) in enumerate(zip(*texts_and_labels(90, seed), strict=True))
        ]
        write_jsonl(folder / name, records)
    (folder / "lda.txt").write_text("nazb nazc nazd\nnbzb nbzc nbzd\n")
    shutil.copytree(ROOT / "configs", folder / "configs")
    run(["run", str(folder / "docs.jsonl"), "--out", str(folder / "RUN")], cluster)
    run(["prepare", str(folder / "new.jsonl"), "--out", str(folder / "OTHER_RUN")], cluster)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_a_pages_commands_run_in_their_order(page, folder, cluster, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    for command in commands(page):
        run(command, cluster)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_a_pages_python_runs_in_its_order(page, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "copy"))
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)
    assert len(names["model"].tree_) > 1
