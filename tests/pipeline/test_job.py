"""The stages together: what a run folder holds, and what running again does to it."""

import math
import re
import shutil
from itertools import combinations
from statistics import fmean

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.pipeline.failures import Notes
from tests.pipeline.runs import QUICK, QUIET, contents, read_json, write_jsonl
from tests.planted import PlantedTree
from topictree.errors import InputError
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.job import dry_run, run_job
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.evaluate.evaluate import evaluate
from topictree.pipeline.stages.prepare.prepare import prepare
from topictree.pipeline.stages.train.train import train

MODELS = ["ntsntm", "treelad"]
RECORDS = [
    *(
        {**record, "labels": [f"L{index // 100}"], "year": index}
        for index, record in enumerate(PlantedTree().records(300))
    ),
    {"id": "blank", "text": "", "year": 1},
    {"id": "foreign", "text": "unheard of", "split": "test", "year": 2},
    {"id": "half known", "text": "n_0 unheard n_0", "split": "test", "year": 3},
]


@pytest.fixture(scope="module")
def finished(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("job")
    sources = [write_jsonl(folder / "docs.jsonl", RECORDS)]
    overrides = [*QUICK, "corpus.tokenizer=whitespace", "corpus.keep_fields=[year]", "documents.min_weight=0"]
    run_job(Run.open(str(folder / "run"), overrides=overrides), sources, cluster, QUIET)
    return folder / "run", sources


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "run"), finished[1]


@pytest.mark.parametrize("model", MODELS)
def test_every_record_has_a_row_that_agrees_with_the_tree(finished, model):
    tree = read_json(finished[0] / model / "tree.json")
    rows = {row["id"]: row for row in pq.read_table(finished[0] / model / "documents").to_pylist()}
    assert {key: row["year"] for key, row in rows.items()} == {record["id"]: record["year"] for record in RECORDS}
    odd = [
        (row["status"], row["token_count"], row["unknown_token_count"]) for row in map(rows.get, ("blank", "foreign"))
    ]
    assert odd == [("empty", 0, 0), ("empty", 2, 2)]
    assert rows["blank"]["node_ids"] == rows["foreign"]["path"] == []
    assert (rows["half known"]["token_count"], rows["half known"]["unknown_token_count"]) == (3, 1)

    tokens = np.zeros(len(tree["nodes"]))
    for row in (row for row in rows.values() if row["status"] == "ok"):
        assert row["model_id"] == tree["model_id"]
        assert row["weights"] == sorted(row["weights"], reverse=True)
        assert sum(row["weights"]) == pytest.approx(1, abs=1e-5)
        assert [tree["nodes"][node]["parent"] for node in row["path"]] == [None, *row["path"][:-1]]
        assert ("labels" in row) == (model == "treelad")
        tokens[row["node_ids"]] += np.array(row["weights"]) * (row["token_count"] - row["unknown_token_count"])
    assert [node["share"] for node in tree["nodes"]] == pytest.approx(tokens / tokens.sum(), abs=1e-6)
    flat = pq.read_table(finished[0] / model / "nodes.parquet").to_pylist()
    assert flat == [{"model_id": tree["model_id"], **node} for node in tree["nodes"]]


@pytest.mark.parametrize("model", MODELS)
def test_npmi_equals_a_count_of_the_raw_text(finished, model):
    vocabulary = set(pq.read_table(finished[0] / "corpus/vocabulary.parquet")["word"].to_pylist())
    texts = [words for record in RECORDS if (words := vocabulary.intersection(record["text"].split()))]

    def npmi(a, b):
        p_a, p_b, p_both = (fmean(words <= text for text in texts) for words in ({a}, {b}, {a, b}))
        return math.log(p_both / (p_a * p_b)) / -math.log(p_both) if p_both else 0

    tops = [node["words"][:n] for node in read_json(finished[0] / model / "tree.json")["nodes"] for n in (5, 10, 15)]
    metrics = read_json(finished[0] / "metrics.json")[model]
    assert metrics["npmi"] == pytest.approx(fmean(fmean(npmi(*pair) for pair in combinations(top, 2)) for top in tops))
    assert metrics["reference"]["documents"] == 301


def test_an_unchanged_job_is_skipped_without_a_cluster(copy):
    folder, sources = copy
    before = contents(folder)
    summary = run_job(Run.open(str(folder)), sources, None, QUIET)
    assert all(stage.skipped for stage in (summary.prepare, *summary.train.values(), summary.evaluate, summary.report))
    assert contents(folder) == before


def test_a_changed_setting_redoes_only_its_stage(copy, cluster):
    folder, sources = copy
    assert dry_run(Run.open(str(folder)), sources).stages_to_run == []
    run = Run.open(str(folder), overrides=["treelad.sweeps=6"])
    assert dry_run(run, sources).stages_to_run == ["train treelad", "evaluate", "report"]
    (folder / "treelad/documents/00007.parquet").touch()
    (folder / "treelad/notes.txt").touch()

    model_id = train(run, "treelad", cluster, QUIET).model_id
    assert list(read_json(folder / "metrics.json")) == ["ntsntm"]
    assert all(model.skipped for model in run_job(Run.open(str(folder)), sources, cluster, QUIET).train.values())
    assert read_json(folder / "metrics.json")["treelad"]["model_id"] == model_id
    assert not (folder / "treelad/documents/00007.parquet").exists()
    assert (folder / "treelad/notes.txt").exists()


def test_the_job_ends_with_the_report_and_redoes_it_alone(copy, cluster):
    folder, sources = copy
    run = Run.open(str(folder), overrides=["report.excerpts=false"])
    assert dry_run(run, sources).stages_to_run == ["report"]
    summary = run_job(run, sources, cluster, QUIET)
    assert (summary.evaluate.skipped, summary.report.skipped, summary.report.missing) == (True, False, [])
    assert summary.as_text().splitlines()[-1] == f"Report: {folder / 'report.html'}"
    assert dry_run(Run.open(str(folder)), sources).stages_to_run == []
    rescored = Run.open(str(folder), overrides=["evaluate.split=train"])
    assert dry_run(rescored, sources).stages_to_run == ["evaluate", "report"]


@pytest.mark.parametrize("lost", ["tree.json", "model.safetensors", "manifest.json"])
def test_running_again_repairs_a_model_folder(copy, cluster, lost):
    folder, sources = copy
    before = contents(folder / "treelad")
    (folder / "treelad" / lost).unlink()
    run_job(Run.open(str(folder)), sources, cluster, QUIET)
    assert contents(folder / "treelad") == before


def test_what_prepare_noticed_is_said_before_training(tmp_path):
    source = write_jsonl(tmp_path / "docs.jsonl", [{"text": record["text"], "Category": "a"} for record in RECORDS])
    run, notes = Run.open(str(tmp_path / "run"), overrides=[*QUICK, "corpus.tokenizer=whitespace"]), Notes()
    run_job(run, [source], InProcess(), notes)
    assert notes.text.index("If 'Category' holds them") < notes.text.index("Training nTSNTM")


def test_a_new_cut_rewrites_documents_and_keeps_the_model(copy):
    folder, _ = copy
    history = (folder / "ntsntm/history.json").read_bytes()
    summary = train(Run.open(str(folder), overrides=["documents.min_weight=0.99"]), "ntsntm", InProcess(), QUIET)
    assert (summary.skipped, summary.gang, read_json(folder / "ntsntm/manifest.json")["ranks"]) == (False, None, 2)
    assert {len(nodes) for nodes in pq.read_table(folder / "ntsntm/documents")["node_ids"].to_pylist()} == {0, 1}
    assert (folder / "ntsntm/history.json").read_bytes() == history


def test_a_damaged_shard_is_named_and_the_last_model_stays(copy, cluster):
    folder, _ = copy
    shard = next((folder / "corpus/shards").iterdir())
    shard.write_bytes(shard.read_bytes()[:-10])
    before = contents(folder)
    with pytest.raises(InputError, match=shard.name):
        train(Run.open(str(folder), overrides=["seed=4"]), "ntsntm", cluster, QUIET)
    assert contents(folder) == before


def test_a_model_is_never_scored_on_a_corpus_prepared_differently(copy, cluster):
    folder, sources = copy
    run = Run.open(str(folder), overrides=["corpus.vocabulary_size=50"])
    prepare(run, sources, cluster, QUIET)
    with pytest.raises(InputError, match=r"prepared differently.*topictree train"):
        evaluate(run, cluster, QUIET)
    train(run, "ntsntm", cluster, QUIET)
    assert list(evaluate(run, cluster, QUIET).metrics) == ["ntsntm"]


def test_new_documents_without_labels_leave_no_stale_scores(copy, cluster, tmp_path):
    folder, _ = copy
    sources = [write_jsonl(tmp_path / "new.jsonl", PlantedTree().records(50))]
    run_job(Run.open(str(folder), overrides=["corpus.keep_fields=[]"]), sources, cluster, QUIET)
    assert list(read_json(folder / "metrics.json")) == ["ntsntm"]


def test_a_model_trained_on_another_runs_shards_is_scored_on_them(finished, tmp_path, cluster):
    run = Run.open(str(tmp_path), overrides=QUICK)
    train(run, "ntsntm", cluster, QUIET, corpus_run=run.locate(str(finished[0])))
    assert evaluate(run, cluster, QUIET).metrics == {"ntsntm": read_json(finished[0] / "metrics.json")["ntsntm"]}


@pytest.mark.parametrize("file", ["config.yaml", "corpus/provenance.json", "ntsntm/manifest.json", "metrics.json"])
def test_a_later_format_is_refused_and_left_alone(copy, cluster, file):
    folder, sources = copy
    (folder / file).write_text(re.sub(r'(format"?): \d', r"\1: 9", (folder / file).read_text()))
    before = contents(folder)
    with pytest.raises(InputError, match=r"format 9.*Upgrade"):
        run_job(Run.open(str(folder)), sources, cluster, QUIET)
    assert contents(folder) == before
