"""The manual's examples, run on generated text."""

import re
import shlex
import shutil
import string

import pytest
import typer
from typer.testing import CliRunner

from tests.pipeline.runs import write_jsonl
from tests.test_docs import PAGES, ROOT
from tests.topictree.api.conftest import texts_and_labels
from topictree.cli import app
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.train.taxonomy import TaxonomyFile
from topictree.pipeline.storage.location import Location

AS_LETTERS = str.maketrans(string.digits + "_", string.ascii_lowercase[:10] + "z")
SHORT = ["--set", "ntsntm.epochs=3", "--set", "treelad.sweeps=4"]
WITHOUT_A_CLUSTER = ("show", "export", "compare")
NOT_RUN_HERE = {
    "it installs packages, as .ci/run does": ("make ", "pip ", "source "),
    "it needs other hosts, an engine or GPUs; tests/deploy checks its files": (
        *("dask ", "docker ", "kubectl ", "deploy/", "python deploy/", "cd deploy", "export "),
    ),
    "it needs the benchmarks' corpora or a GPU, and takes minutes": ("python -m benchmarks", "python benchmarks/"),
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def shell_lines(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def commands(page, remote=False):
    lines = [line for line in shell_lines(page) if line.startswith("topictree ") and ("://" in line) == remote]
    return [shlex.split(line, comments=True)[1:] for line in lines]


def run(command, cluster):
    more = [] if command[0] in WITHOUT_A_CLUSTER else ["--scheduler", cluster.client.scheduler.address, *SHORT]
    result = CliRunner().invoke(app, [*command, *more], catch_exceptions=False)
    assert result.exit_code == 0, (command, result.output)
    return result.output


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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_goes_untested_without_a_reason(page):
    languages = re.findall(r"^ *```(.*)", page.read_text(encoding="utf-8"), re.MULTILINE)[::2]
    assert set(languages) <= {"sh", "python", "yaml", "csv", "text"}
    excused = tuple(start for starts in NOT_RUN_HERE.values() for start in starts)
    assert [line for line in shell_lines(page) if not line.startswith(("topictree ", *excused))] == []
    for script in re.findall(r"\b(?:benchmarks|deploy)[./][\w./-]+", "\n".join(shell_lines(page))):
        assert (ROOT / script).exists() or (ROOT / f"{script.replace('.', '/')}.py").exists(), script


def test_commands_for_other_hosts_have_valid_arguments():
    remote = [command for page in PAGES for command in commands(page, remote=True)]
    for name, *arguments in remote:
        assert typer.main.get_command(app).commands[name].make_context(name, arguments).params
    assert remote


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_a_pages_settings_are_accepted(page, tmp_path):
    for block in blocks(page, "yaml"):
        (tmp_path / "settings.yaml").write_text(block)
        assert Run.open(str(tmp_path / "run"), config=str(tmp_path / "settings.yaml")).user_settings


def test_the_tables_of_names_and_of_a_taxonomy_are_read(folder, cluster, tmp_path):
    names, taxonomy = sorted(block for page in PAGES for block in blocks(page, "csv"))
    copy = shutil.copytree(folder / "RUN", tmp_path / "copy")
    (copy / "treelad/names.csv").write_text(names)
    assert names.splitlines()[-1].partition(",")[2] in run(["show", str(copy)], cluster)

    (tmp_path / "subjects.csv").write_text(taxonomy)
    parents = dict(reversed(line.split(",")) for line in taxonomy.splitlines()[1:])
    read = TaxonomyFile.read(Location.of(str(tmp_path / "subjects.csv")), list(parents))
    assert {child: link.parent for child, link in read.links.items()} == parents
