"""Labels that are many, unseen in training, or only on empty documents, from the corpus to the scores."""

import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from tests.pipeline.runs import QUICK, QUIET, prepared_run, write_jsonl
from tests.planted import PlantedTree
from topictree.errors import InputError
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.job import dry_run, run_job
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.evaluate.evaluate import evaluate
from topictree.pipeline.stages.train.train import train

HERE = InProcess()


def test_every_label_above_the_threshold_is_predicted_and_unseen_ones_are_missed(tmp_path):
    records = [
        {
            "id": str(number),
            "text": f"kind{number % 2} kind{number % 2} own{number}",
            "labels": [f"L{number % 2}-{label}" for label in range(60)],
            "split": "train" if number < 60 else "test",
        }
        for number in range(70)
    ]
    records[-1]["labels"] = ["unseen"]
    records[-2]["text"] = "nothing known"
    (tmp_path / "tree.csv").write_text("parent,child\nL0-0,unseen\nL0-0,L0-1\n")
    run = prepared_run(tmp_path / "run", HERE, records, *QUICK, f"treelad.taxonomy={tmp_path / 'tree.csv'}")
    train(run, "treelad", HERE, QUIET)
    rows = {row["id"]: row for row in pq.read_table(tmp_path / "run/treelad/documents").to_pylist()}
    assert sorted(rows["60"]["predicted_labels"]) == sorted(records[60]["labels"])
    assert rows["60"]["labels"] == rows["60"]["predicted_labels"][:50]

    scores = evaluate(run, HERE, QUIET).metrics["treelad"]["labels"]
    matrix = MultiLabelBinarizer().fit(one["labels"] for one in records).transform
    truth = matrix(one["labels"] for one in records[60:])
    predicted = matrix(rows[one["id"]]["predicted_labels"] for one in records[60:])
    assert (scores["documents"], scores["classifier"]["lrap"]) == (10, pytest.approx(0.8))
    for average in ("micro", "macro"):
        assert scores["classifier"][f"{average}_f1"] == pytest.approx(f1_score(truth, predicted, average=average))


@pytest.mark.parametrize(
    ("labelled", "cause"),
    [({"text": ""}, "every labelled training document is empty"), ({"text": "n_0", "split": "test"}, "only held-out")],
)
def test_a_job_whose_labels_cannot_be_learnt_ends_without_treelad(tmp_path, labelled, cause):
    records = [{"text": one["text"]} for one in PlantedTree().records(60)] + [labelled | {"labels": ["a", "b"]}]
    sources = [write_jsonl(tmp_path / "docs.jsonl", records)]
    run = Run.open(str(tmp_path / "run"), overrides=["corpus.tokenizer=whitespace", *QUICK])
    summary = run_job(run, sources, HERE, QUIET)
    assert [*summary.train] == [*summary.evaluate.metrics] == ["ntsntm"]
    assert (tmp_path / "run/report.html").exists()
    assert "there can be no TREE-LAD" in summary.as_text()
    assert dry_run(run, sources).stages_to_run == []
    with pytest.raises(InputError, match=cause):
        train(run, "treelad", HERE, QUIET)
