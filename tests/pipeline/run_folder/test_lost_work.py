"""No command costs its user a file, a model, a name or a training that they did not ask to give up."""

import json
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
import yaml

from tests.commands import command, refusal
from tests.pipeline.runs import QUICK, contents, read_json, write_jsonl
from tests.planted import PlantedTree
from topictree import NTSNTM, InputError, TopicTreeWarning, Tree, TreeLAD
from topictree.pipeline.run_folder import model as stored
from topictree.pipeline.stages.infer import infer
from topictree.pipeline.storage.location import Location

RECORDS = [
    {"id": record["id"], "body": record["text"], "labels": [f"L{n // 40}"], "kind": f"K{n % 2}", "year": n}
    for n, record in enumerate(PlantedTree().records(120))
]
SETTINGS = [f"--set={pair}" for pair in (*QUICK, "corpus.tokenizer=whitespace", "corpus.text_field=body")]
MODELS = ("ntsntm", "treelad")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    command("run", write_jsonl(folder / "docs.jsonl", RECORDS), "--out", folder / "run", *SETTINGS)
    for model in MODELS:
        Tree.load(folder / "run", model).rename({1: "Mine"})
    command("report", folder / "run")
    return folder


@pytest.fixture
def docs(finished):
    return finished / "docs.jsonl"


@pytest.fixture
def run(finished, tmp_path):
    return shutil.copytree(finished / "run", tmp_path / "run")


def trained(*arguments):
    """The models for which `run` started a gang."""
    summary = json.loads(command("run", *arguments, "--json", "--overwrite"))
    return [name for name, model in summary["train"].items() if model["gang"]]


def model_ids(run):
    return [read_json(run / model / "manifest.json")["model_id"] for model in MODELS]


def put(file, text="mine"):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text)
    return file


@pytest.mark.parametrize(
    "name",
    [
        *("corpus/shards/mine.txt", "corpus/shards/00000.parquet", "corpus/manifest.json", "corpus/labels.parquet"),
        *("ntsntm/documents/a/thesis.pdf", "ntsntm/tree.json", "treelad/model.safetensors"),
        *("report.html", "metrics.json", "config.yaml"),
    ],
)
def test_a_folder_that_was_never_a_run_is_left_as_it_is(docs, tmp_path, name):
    put(tmp_path / name, '{"format": 1, "mine": true}')
    before = contents(tmp_path)
    assert name in refusal("run", docs, "--out", tmp_path, *SETTINGS)
    assert contents(tmp_path) == before


def test_a_file_among_a_runs_documents_stops_the_training_that_would_delete_it(run):
    put(run / "ntsntm/documents/mine.parquet"), put(run / "ntsntm/documents/.DS_Store")
    before = contents(run)
    assert "mine.parquet was not written by topictree" in refusal("train", run, "--seed=1")
    assert contents(run) == before
    (run / "ntsntm/documents/mine.parquet").rename(run / "ntsntm/mine.parquet")
    command("train", run, "--seed=1", "--overwrite")
    assert [(run / "ntsntm" / name).read_text() for name in ("mine.parquet", "documents/.DS_Store")] == ["mine"] * 2


def test_links_to_a_bigger_disk_are_written_through_and_stay(docs, tmp_path):
    run, links = tmp_path / "run", {"corpus/shards": tmp_path / "a", "ntsntm/documents": tmp_path / "b"}
    for name, target in links.items():
        target.mkdir(), (run / name).parent.mkdir(parents=True)
        (run / name).symlink_to(target)
    assert trained(docs, "--out", run, *SETTINGS) == list(MODELS)
    assert json.loads(command("run", docs, "--out", run, "--json"))["report"]["skipped"]
    assert trained(docs, "--out", run, "--set=corpus.vocabulary_size=50") == list(MODELS)
    for name, target in links.items():
        assert ((run / name).readlink(), len(pd.read_parquet(target))) == (target, 120)
    assert len(Tree.load(run / "previous", "ntsntm").document_table()) == 120


def test_an_export_replaces_only_an_export_that_nobody_has_filled_in(run, tmp_path):
    export = ("export", run, "--model=treelad", "--out")
    for ending in ("json", "csv", "dot"):
        command(*export, tmp_path / f"tree.{ending}"), command(*export, tmp_path / f"tree.{ending}")
        mine = put(tmp_path / f"mine.{ending}")
        assert "--overwrite" in refusal(*export, mine)
        assert mine.read_text() == "mine"
        command(*export, mine, "--overwrite")
        assert mine.read_bytes() == (tmp_path / f"tree.{ending}").read_bytes()
    table = tmp_path / "tree.csv"
    table.write_bytes(table.read_bytes().replace(b'\n2,0,1,""', b'\n2,0,1,"An hour of work"'))
    assert "has names" in refusal(*export, table)

    (tmp_path / "link").symlink_to(run / "corpus")
    before = contents(run)
    for own in (run / "corpus/manifest.json", tmp_path / "link/provenance.json", run / "treelad/tree.json"):
        assert "own files" in refusal(*export, own, "--overwrite")
    assert contents(run) == before


def test_saving_and_reporting_from_python_replace_nothing_else_unless_told(run, docs, tmp_path):
    other = TreeLAD(sweeps=2).fit(["red apple", "blue whale"], ["fruit", "animal"])
    model = TreeLAD.load(run)
    other.save(saved := tmp_path / "saved")
    command("prepare", docs, "--out", prepared := tmp_path / "prepared", *SETTINGS)
    before = contents(tmp_path)
    for slip in (lambda: model.save(saved), lambda: other.save(prepared), lambda: other.report(docs)):
        with pytest.raises(InputError, match="Add overwrite=True"):
            slip()
    assert contents(tmp_path) == before
    model.save(saved, overwrite=True)
    model.save(saved, documents=False)
    assert len(Tree.load(saved).document_table()) == 120
    assert Tree.load(saved / "previous").model_id == other.tree_.model_id


@pytest.mark.parametrize("stage", [["evaluate"], ["report"], ["train", "--model=treelad"]], ids=lambda stage: stage[0])
def test_a_config_replaces_only_the_settings_of_its_stage(run, docs, tmp_path, stage):
    config = put(tmp_path / "some.yaml", "evaluate: {top_words: 5}\ntreelad: {sweeps: 4}\ncorpus: {min_df: 9}")
    command(*stage, run, "--config", config)
    assert trained(docs, "--out", run) == []
    assert read_json(run / "metrics.json")["ntsntm"]["reference"]["top_words"] == (
        [5, 10, 15] if stage == ["report"] else [5]
    )


def test_infer_with_a_config_still_reads_the_fields_of_training(run, docs, tmp_path):
    config = put(tmp_path / "cluster.yaml", "cluster: {timeout: 60}")
    command("infer", run, docs, "--model=ntsntm", "--config", config, "--out", tmp_path / "placed")
    assert set(pd.read_parquet(tmp_path / "placed")["status"]) == {"ok"}


@pytest.mark.parametrize("stage", ["evaluate", "report"])
def test_a_seed_given_after_training_changes_nothing(run, docs, stage):
    before = contents(run)
    command(stage, run, "--seed=5")
    assert (contents(run), trained(docs, "--out", run)) == (before, [])


def test_the_replaced_model_is_kept_whole_and_can_be_compared_and_restored(run, docs):
    before, scores = contents(run / "ntsntm"), read_json(run / "metrics.json")["ntsntm"]
    assert "no previous" in refusal("restore", run)
    command("train", run, "--set=ntsntm.max_widths=[2, 4]", "--overwrite")
    newer = model_ids(run)[0]
    assert contents(run / "previous/ntsntm") == before
    compared = json.loads(command("compare", run / "previous", run, "--json"))["ntsntm"]
    assert (compared["old_model_id"], compared["new_model_id"]) == (scores["model_id"], newer)

    command("restore", run)
    assert before.items() <= contents(run / "ntsntm").items()
    assert (read_json(run / "metrics.json")["ntsntm"], trained(docs, "--out", run)) == (scores, [])
    with pytest.warns(TopicTreeWarning, match="your names are now in"):
        model = NTSNTM.load(run).restore()
    assert (model.tree_.model_id, model.max_widths, trained(docs, "--out", run)) == (newer, [2, 4], [])
    assert Tree.load(run / "previous")[1].name == "Mine"


@pytest.mark.parametrize("moves", [0, 1, 4, 10, 13, 19, 22])
def test_a_replacement_that_is_cut_short_loses_neither_model(run, moves, monkeypatch):
    before, move_to, made = contents(run / "treelad"), Location.move_to, []

    def failing(file, target):
        if len(made) == moves:
            raise KeyboardInterrupt
        made.append(move_to(file, target))

    with monkeypatch.context() as patched:
        patched.setattr(Location, "move_to", failing)
        with pytest.raises(AssertionError):
            command("train", run, "--model=treelad", "--seed=1", "--overwrite")
    command("train", run, "--model=treelad", "--seed=1", "--overwrite")
    assert contents(run / "previous/treelad") == before
    assert read_json(run / "treelad/manifest.json")["seed"] == 1
    assert len(Tree.load(run, "treelad").document_table()) == 120


@pytest.mark.parametrize(
    ("change", "retrained"),
    [
        ("corpus.keep_fields=[year]", []),
        ("corpus.excerpt_length=5", []),
        ("corpus.label_field=kind", ["treelad"]),
        ("corpus.validation_share=0.2", list(MODELS)),
    ],
)
def test_a_model_is_trained_again_only_if_what_it_learns_from_has_changed(run, docs, change, retrained):
    before = model_ids(run)
    assert trained(docs, "--out", run, "--set", change) == retrained
    for model, old, new in zip(MODELS, before, model_ids(run), strict=True):
        tree = Tree.load(run, model)
        assert (old == new, tree[1].name == "Mine") == (model not in retrained,) * 2
        assert ("year" in tree.document_table()) == ("year" in change)


def test_two_documents_that_swap_their_labels_retrain_only_treelad(run, docs, tmp_path):
    training = sorted(map(int, Tree.load(run, "treelad").document_table().query("split == 'train'")["id"]))
    records, (first, *_, last) = [dict(record) for record in RECORDS], training
    records[first]["labels"], records[last]["labels"] = records[last]["labels"], records[first]["labels"]
    assert trained(write_jsonl(tmp_path / "swapped.jsonl", records), "--out", run) == ["treelad"]


def test_a_warm_start_stays_until_it_is_overwritten(run, docs, finished):
    fresh = model_ids(run)
    command("train", run, "--init-from", finished / "run", "--seed=1", "--overwrite")
    command("train", run, "--init-from", run, "--seed=0")
    continued = model_ids(run)
    command("train", run), command("run", docs, "--out", run)
    assert fresh != model_ids(run) == continued
    assert "all that it continued from" in refusal("train", run, "--seed=2")
    command("train", run, "--overwrite")
    assert model_ids(run) == fresh


def test_corrected_rules_redo_training_and_inference(run, docs, tmp_path, monkeypatch):
    def is_skipped():
        return json.loads(command("infer", run, docs, "--model=ntsntm", "--out", tmp_path / "out", "--json"))["skipped"]

    assert [is_skipped(), is_skipped()] == [False, True]
    monkeypatch.setitem(stored.PLACING_RULES, "ntsntm", 99)
    assert [is_skipped(), is_skipped()] == [False, True]
    monkeypatch.setattr(infer, "RULES_VERSION", 99)
    assert (is_skipped(), len(pd.read_parquet(tmp_path / "out"))) == (False, 120)
    summary = json.loads(command("train", run, "--json"))
    assert (summary["skipped"], summary["gang"]) == (False, None)
    monkeypatch.setitem(stored.TRAINING_RULES, "ntsntm", 99)
    assert json.loads(command("train", run, "--json"))["skipped"]  # it has a name
    assert trained(docs, "--out", run) == ["ntsntm"]


@pytest.mark.parametrize(
    "change",
    [
        lambda run: command("train", run, "--seed=1", "--overwrite"),
        lambda run: command("evaluate", run, "--set=evaluate.split=train"),
        lambda run: Tree.load(run, "ntsntm").rename({1: "Another"}),
    ],
)
def test_a_report_says_when_its_run_has_changed(run, change):
    def is_marked():
        return "This report is out of date" in (run / "report.html").read_text()

    command("train", run), command("evaluate", run)
    assert not is_marked()
    change(run)
    assert is_marked()
    command("report", run)
    assert not is_marked()


def test_a_copied_model_folder_remembers_its_text_field(run, docs, tmp_path):
    alone = shutil.copytree(run / "treelad", tmp_path / "alone")
    command("infer", alone, docs, "--out", tmp_path / "placed")
    wanted = TreeLAD.load(run).predict(RECORDS)
    assert list(map(list, pd.read_parquet(tmp_path / "placed")["predicted_labels"])) == wanted
    assert TreeLAD.load(alone).predict(RECORDS) == wanted


def test_relative_paths_hold_from_another_folder_and_stay_out_of_the_report(docs, tmp_path, monkeypatch):
    private = put(tmp_path / "private-project/words.txt", "\n".join(PlantedTree().words)).parent
    put(private / "tree.csv", "L0,L1"), shutil.copy(docs, private / "other.jsonl")
    files = ["corpus.vocabulary=words.txt", "treelad.taxonomy=tree.csv", "evaluate.reference=other.jsonl"]
    monkeypatch.chdir(private)
    command("run", "other.jsonl", "--out", "run", *SETTINGS, *(f"--set={pair}" for pair in files))
    monkeypatch.chdir(tmp_path)
    summary = json.loads(command("run", private / "other.jsonl", "--out", private / "run", "--json"))
    assert all(stage["skipped"] for stage in (summary["prepare"], summary["train"]["treelad"], summary["report"]))
    assert yaml.safe_load((private / "run/config.yaml").read_text())["treelad"]["taxonomy"] == str(private / "tree.csv")

    shutil.rmtree(private / "run/ntsntm/documents")  # so that a note on the page names a file
    command("report", private / "run", "--set=report.documents=1")
    page = (private / "run/report.html").read_text()
    assert [part in page for part in ("private-project", "other.jsonl", "RUN/ntsntm lacks")] == [False, True, True]


def test_people_who_name_nodes_at_once_lose_no_name(run):
    trees = [Tree.load(run, "treelad") for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda node: trees[node].rename({node: f"Name {node}"}), range(4)))
    assert [node.name for node in Tree.load(run, "treelad")] == [f"Name {node}" for node in range(4)]


def test_what_a_killed_transform_left_is_cleared_by_the_next(run, docs):
    killed = (
        "import os, sys; from topictree.pipeline.run_folder.writing import Progress, Run, scratch_folder\n"
        "with scratch_folder(Run.open(sys.argv[1]), Progress()) as folder:\n"
        "    (folder / 'part').write_bytes(b''), os._exit(9)"
    )
    subprocess.run([sys.executable, "-c", killed, run], check=False)
    put(run / ".scratch-mine/notes.txt")
    remote = Location.of(f"memory://{run.parent.name}")
    for name, content in contents(run).items():
        (remote / name).write_bytes(content)
    assert any(name.endswith("/part") for name in remote.files())
    assert len(NTSNTM.load(remote.url, workers=0).transform(docs)) == 120
    assert [name for name in remote.files() if name.startswith(".")] == [".scratch-mine/notes.txt"]


def test_data_from_memory_does_not_pile_up(tmp_path):
    put(tmp_path / "given-data/mine.txt")
    for word in ("apple", "cherry", "fox"):
        TreeLAD(sweeps=2, out=tmp_path).fit([f"red {word}", "blue whale"], ["a", "b"], vocabulary=["blue", word])
    with pytest.raises(InputError, match="vocabulary is empty"):
        TreeLAD(out=tmp_path).fit(["the", "a"], ["a", "b"])
    table, words = sorted((tmp_path / "given-data").glob("?" * 16 + ".*"), key=lambda file: file.suffix)
    assert (pd.read_parquet(table)["text"][0], words.read_text()) == ("red fox", "blue\nfox\n")
    assert len(os.listdir(tmp_path / "given-data")) == 3


def test_python_warns_of_what_the_command_line_notes(run, tmp_path):
    records = [{**record, "id": "same"} for record in RECORDS]
    taxonomy = put(tmp_path / "tree.csv", "L0,L1")
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = TreeLAD(sweeps=2, taxonomy=taxonomy).fit(
            records, text_field="body", keep_fields="year", tokenizer="whitespace"
        )
        model.transform(write_jsonl(tmp_path / "new.jsonl", [{"body": "n_0"}]))
    assert {(one.category, one.filename) for one in caught} == {(TopicTreeWarning, __file__)}
    for note, one in zip(("119 repeated ids", "taxonomy omits", "field 'year'"), caught, strict=True):
        assert note in str(one.message)
