"""A command leaves alone, and keeps to itself, whatever lies beside the thing that it was asked to change."""

import json
import shutil
import warnings
import zipfile

import pytest

from tests.commands import command, refusal
from tests.pipeline.runs import contents, read_json, write_jsonl
from topictree import InputError, TopicTreeWarning, Tree, TreeLAD
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.storage.location import Location

RECORDS = [
    {"id": n, "text": f"{words} word{n % 7} word{n}", "labels": [label]}
    for n, (label, words) in enumerate([("fruit", "red apple pear"), ("animal", "blue whale seal")] * 15)
]
SETTINGS = ["--set=corpus.tokenizer=whitespace", "--set=treelad.sweeps=2", "--set=treelad.classifier=false"]


def train(run, *more):
    return json.loads(command("train", run, "--model=treelad", "--json", *more))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    command("prepare", write_jsonl(folder / "docs.jsonl", RECORDS), "--out", folder / "run", *SETTINGS)
    train(folder / "run")
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained / "run", tmp_path / "run")


def test_an_export_may_be_called_tree_json_beside_a_config(run, tmp_path):
    (tmp_path / "config.yaml").write_text("corpus: {min_df: 2}\n")
    for file in (tmp_path / "tree.json", tmp_path / "metrics.json", run / "tree.json"):
        command("export", run, "--out", file)
        assert read_json(file)["model_id"] == Tree.load(run).model_id
    assert "own files" in refusal("export", run, "--out", run / "metrics.json", "--overwrite")


def test_nothing_is_saved_or_run_inside_a_models_own_folder(run, trained):
    other, before = TreeLAD(sweeps=2, classifier=False).fit(["red apple", "blue whale"], ["a", "b"]), contents(run)
    with pytest.raises(InputError, match="folder of one trained model"):
        other.save(run / "treelad")
    assert "folder of one trained model" in refusal("prepare", trained / "docs.jsonl", "--out", run / "treelad")
    assert contents(run) == before


@pytest.mark.parametrize("name", ["treelad/documents/20240131.parquet", "previous/metrics.json", "previous"])
def test_retraining_stops_at_a_dated_table_or_another_use_of_previous(run, trained, name):
    if name == "previous":
        shutil.copytree(trained / "run", run / name)
    else:
        (run / name).parent.mkdir(exist_ok=True)
        (run / name).write_text('{"accuracy": 0.9}')
    before = contents(run)
    assert str(run / name) in refusal("train", run, "--model=treelad", "--seed=1")
    assert contents(run) == before


def test_restoring_from_python_keeps_the_settings_of_the_other_model_and_of_later_stages(run):
    model = TreeLAD(out=run, sweeps=3, classifier=False).fit(run)
    command("evaluate", run, "--set=evaluate.top_words=4")
    train(run, "--set=ntsntm.epochs=7")
    model.restore()
    settings = Run.open(str(run)).settings
    assert (settings.treelad.sweeps, settings.ntsntm.epochs, settings.evaluate.top_words) == (2, 7, [4])


def test_saving_one_model_keeps_the_folders_settings_for_the_other(run, trained):
    train(run, "--set=ntsntm.epochs=7")
    TreeLAD.load(trained / "run", settings={"ntsntm.epochs": 9}).save(run)
    assert Run.open(str(run)).settings.ntsntm.epochs == 7


@pytest.mark.parametrize("moves", [3, 12, 20])
def test_an_interrupted_restore_is_finished_by_the_same_command_and_not_undone(run, monkeypatch, moves):
    old, new = Tree.load(run).model_id, train(run, "--set=treelad.sweeps=3")["model_id"]
    move_to, made = Location.move_to, []

    def failing(file, target):
        if len(made) == moves:
            raise ConnectionError
        made.append(move_to(file, target))

    with monkeypatch.context() as patched, pytest.raises(ConnectionError):  # noqa: PT012
        patched.setattr(Location, "move_to", failing)
        command("restore", run)
    command("restore", run)
    assert (Tree.load(run).model_id, Tree.load(run / "previous").model_id) == (old, new)
    assert train(run)["skipped"]


def test_restoring_a_model_whose_corpus_is_gone_says_so(run, trained, capsys):
    command("prepare", trained / "docs.jsonl", "--out", run, "--set=corpus.vocabulary_size=5")
    train(run)
    shutil.rmtree(run / "previous/corpora")
    command("restore", run)
    assert "was prepared differently" in capsys.readouterr().err


def test_python_warns_of_a_few_foreign_documents_but_not_of_one_odd_word(run):
    model = TreeLAD.load(run)
    with pytest.warns(TopicTreeWarning, match="may be stale"):
        model.predict(["ein roter Apfel und ein blauer Wal"] * 3)
    with warnings.catch_warnings(action="error"):
        assert model.predict(["red apple pear strudel"]) == [["fruit"]]


def test_a_pattern_that_starts_like_a_url_is_stored_as_typed(tmp_path):
    patterns = [r"http://(www\.)?\S+", r"ftp://\w+:\w+@\S+"]
    Run.open(str(tmp_path), overrides={"corpus.strip_patterns": patterns}).save_settings()
    assert Run.open(str(tmp_path)).settings.corpus.strip_patterns == patterns


def test_a_file_in_an_archive_is_found_from_another_working_folder(trained, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "lists.zip", "w") as archive:
        archive.writestr("words.txt", "apple\nwhale\n")
    prepare = ("prepare", trained / "docs.jsonl", "--out", tmp_path / "run", "--json")
    monkeypatch.chdir(tmp_path)
    command(*prepare, "--set=corpus.vocabulary=zip://words.txt::lists.zip")
    monkeypatch.chdir(trained)
    assert json.loads(command(*prepare))["vocabulary_size"] == 2


def test_the_report_names_no_folder_of_a_pattern(run, trained):
    docs = trained / "docs.jsonl"
    patterns = (f"--set=corpus.per_source={{{docs}: {{id_field: id}}}}", f"--set=corpus.include=[{docs}, 'a/*.csv']")
    command("prepare", docs, "--out", run, *patterns)
    command("report", run)
    page = (run / "report.html").read_text()
    assert '"include":["docs.jsonl","a/*.csv"],"per_source":{"docs.jsonl":' in page
    assert trained.name not in page


def test_the_report_drops_a_signature_that_an_earlier_release_stored(run):
    file = run / "corpus/provenance.json"
    file.write_text(json.dumps(read_json(file) | {"sources": ["https://example.org/a/docs.jsonl?sig=hush/hush"]}))
    command("report", run)
    assert '"sources":["docs.jsonl"]' in (run / "report.html").read_text()


def test_python_is_not_told_to_run_a_command_for_a_missing_corpus(run, tmp_path):
    TreeLAD.load(run).save(tmp_path / "small", documents=False)
    with pytest.raises(InputError, match=r"holds no prepared corpus\. Run `fit\("):
        TreeLAD.load(tmp_path / "small").evaluate()
    with pytest.warns(TopicTreeWarning) as warned:
        TreeLAD.load(tmp_path / "small").report(tmp_path / "page.html")
    notes = " ".join(str(warning.message) for warning in warned)
    assert "Run `evaluate()`, then `report()`." in notes
    assert "`topictree " not in notes
    assert "Run `topictree evaluate RUN`" in (tmp_path / "page.html").read_text()
