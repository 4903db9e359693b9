"""A tree with a merged node, ids of its own and uneven depth, through every command."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest

from tests.commands import command, refusal
from tests.pipeline.runs import QUICK, contents, read_json, write_jsonl
from tests.pipeline.stages.report.helpers import content_of
from tests.planted import PlantedTree
from topictree import NTSNTM, Tree, TreeLAD

ESTIMATORS = {"ntsntm": NTSNTM, "treelad": TreeLAD}
SETTINGS = (*QUICK, "corpus.tokenizer=whitespace", "corpus.keep_fields=[year]", "documents.min_weight=0")


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, records = tmp_path_factory.mktemp("trained"), PlantedTree().records(180)
    for record in records:
        leaf = max((word.partition("_")[0] for word in record["text"].split()), key=len)
        record |= {"labels": [leaf[:2], leaf], "year": 2000 + int(leaf[1])}
    source = write_jsonl(folder / "docs.jsonl", records)
    command("run", source, "--out", folder / "run", *(f"--set={pair}" for pair in SETTINGS))
    return folder


def change_tree(run, model, change):
    stored = read_json(run / model / "tree.json")
    change(stored["nodes"])
    (run / model / "tree.json").write_text(json.dumps(stored))


def reshape(nodes):
    """The last two leaves become node 700, under a new group 50 that is itself under a leaf. A leaf rises."""
    *leaves, one, other = (node for node in nodes if node["level"] == 2)
    nodes.remove(one), nodes.remove(other)
    nodes.insert(0, {"id": 700, "parent": 50, "topics": [one["id"], other["id"]]})
    nodes.append({"id": 50, "parent": leaves[0]["id"], "topics": []})
    leaves[1]["parent"] = 0


@pytest.fixture(scope="module", params=ESTIMATORS)
def edited(request, trained, tmp_path_factory):
    """The run, the model's name, and nodes × topics: which topics each node is made of."""
    run, model = shutil.copytree(trained / "run", tmp_path_factory.mktemp("edited") / "run"), request.param
    change_tree(run, model, reshape)
    summary = json.loads(command("run", trained / "docs.jsonl", "--out", run, "--json"))
    assert (summary["train"][model]["gang"], summary["evaluate"]["skipped"]) == (None, False)
    nodes = read_json(run / model / "tree.json")["nodes"]
    topics = range(len(Tree.load(trained / "run", model)))
    return run, model, np.array([[topic in node["topics"] for topic in topics] for node in nodes])


def test_a_merged_node_has_the_share_and_the_words_of_its_topics(edited, trained):
    run, model, _ = edited
    before, after = (ESTIMATORS[model].load(folder) for folder in (trained / "run", run))
    merged, parts = after.tree_[700], after.tree_[700].topics
    shares = np.array([before.tree_[topic].share for topic in parts])
    mixture = shares @ before.components_[parts] / shares.sum()
    assert ({node.level for node in after.tree_.leaves}, merged.share) == ({1, 2, 4}, pytest.approx(shares.sum()))
    assert merged.words[:5] == [after.vocabulary_[word] for word in np.argsort(-mixture)[:5]]
    for node in (merged, after.tree_[50]):
        np.testing.assert_allclose(after.components_[after.tree_.nodes.index(node)], mixture, rtol=1e-5)
    assert pd.read_parquet(run / model / "nodes.parquet")["id"].tolist() == [node.id for node in after.tree_]


def test_documents_are_placed_in_it(edited, trained, tmp_path):
    run, model, membership = edited
    before, after = (ESTIMATORS[model].load(folder) for folder in (trained / "run", run))
    tree, wanted = after.tree_, before.transform(trained / "docs.jsonl") @ membership.T
    np.testing.assert_allclose(after.transform(trained / "docs.jsonl"), wanted, atol=1e-6)

    def path(weights, node):
        def branch(top):
            return weights[top.id] + sum(map(branch, tree.children(top)))

        goes_on = tree.children(node) and (node.parent is None or branch(node) > 2 * weights[node.id])
        return [node.id, *(path(weights, max(tree.children(node), key=branch)) if goes_on else [])]

    command("infer", run, trained / "docs.jsonl", "--model", model, "--out", tmp_path / "placed")
    for table in (tree.document_table(), pd.read_parquet(tmp_path / "placed")):
        for row in table.itertuples():
            weights = dict(zip([node.id for node in tree], wanted[int(row.id)], strict=True))
            assert dict(zip(row.node_ids, row.weights, strict=True)) | {50: 0} == pytest.approx(weights, abs=1e-6)
            assert list(row.path) == path(weights, tree.root)
    assert model == "ntsntm" or any(700 in path for path in table["path"])


def test_scores_exports_comparison_and_the_report_speak_of_it(edited, trained, tmp_path):
    run, model = shutil.copytree(edited[0], tmp_path / "run"), edited[1]
    Tree.load(run, model).rename({700: "Both"})
    tree, scores = Tree.load(run, model), read_json(run / "metrics.json")[model]
    ids = [node.id for node in tree]
    assert [node["id"] for node in scores["by_node"]] == ids
    assert [level["nodes"] for level in scores["by_level"]] == list(map(len, tree.levels))
    lists = json.loads(command("evaluate", run, "--topics", run / model / "tree.json", "--json"))["metrics"]
    assert [entry["clnpmi"] for entry in lists.values()] == [pytest.approx(scores["clnpmi"])]

    assert f"    └── [700] {tree[700].share:.1%} Both" in command("show", run, "--model", model)
    for ending in ("csv", "dot"):
        command("export", run, "--model", model, "--out", tmp_path / f"tree.{ending}")
    assert pd.read_csv(tmp_path / "tree.csv").set_index("id").loc[700, ["parent", "name"]].tolist() == [50, "Both"]
    assert "50 -> 700;" in (tmp_path / "tree.dot").read_text()
    compared = json.loads(command("compare", trained / "run", run, "--model", model, "--json"))[model]
    assert sorted(
        [match["new"]["id"] for match in compared["stayed"]] + [new["id"] for new in compared["appeared"]]
    ) == sorted(ids)
    assert {match["new"]["level"] for match in compared["stayed"] if match["moved"]} >= {1}

    command("report", run)
    (page,) = (one for one in content_of(run)["models"] if one["name"] == model)
    row, documents = ids.index(700), tree.document_table()
    assert (page["nodes"]["id"], page["nodes"]["name"][row], page["missing"]) == (ids, "Both", [])
    assert page["documents"][page["nodes"]["typical"][row][0][0]][0] == tree.typical_documents(700)["id"][0]
    in_2002 = [
        dict(zip(one.node_ids, one.weights, strict=True))[700] for one in documents.query("year == 2002").itertuples()
    ]
    assert page["fields"][0]["shares"][ids.index(50)][2] / 1e5 == pytest.approx(np.mean(in_2002), abs=1e-3)


def test_it_survives_saving_new_fields_and_restoring_and_changes_infers_job(edited, trained, tmp_path):
    run, model = shutil.copytree(edited[0], tmp_path / "run"), edited[1]
    nodes, docs = Tree.load(run, model).nodes, trained / "docs.jsonl"
    ESTIMATORS[model].load(run).save(tmp_path / "saved", documents=False)
    command("run", docs, "--out", run, "--set=corpus.keep_fields=[]")
    command("train", run, "--model", model, "--seed=1"), command("restore", run)
    assert Tree.load(run, model).nodes == Tree.load(tmp_path / "saved").nodes == nodes
    placing = (docs, "--model", model, "--out", tmp_path / "placed")
    command("infer", trained / "run", *placing)
    assert "--overwrite" in refusal("infer", edited[0], *placing)


def test_no_command_uses_a_changed_tree_before_it_is_adopted(trained, tmp_path):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    change_tree(run, "treelad", reshape)
    model, before = "--model=treelad", contents(tmp_path)
    for arguments in (
        ["show", run, model],
        ["evaluate", run],
        ["export", run, model, "--out", tmp_path / "tree.csv"],
        ["compare", trained / "run", run],
        ["infer", run, trained / "docs.jsonl", model, "--out", tmp_path / "placed"],
    ):
        assert f"To adopt it, run `topictree train {run} --model treelad`" in refusal(*arguments)
    assert contents(tmp_path) == before
    assert "No treelad tree" in command("report", run)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda nodes: nodes.pop(), "topic 12 in no node"),
        (lambda nodes: nodes[3].update(topics=[3, 4]), "topic 4 in node 3, and again in node 4"),
        (lambda nodes: nodes[3].update(topics=[13]), "run from 0 to 12"),
        (lambda nodes: nodes[3].update(parent=99), "the parent 99"),
        (lambda nodes: nodes[3].update(parent=None), "one node without a parent"),
        (lambda nodes: nodes[nodes[12]["parent"]].update(parent=12), "its own ancestor"),
        (lambda nodes: nodes[3].update(id=4), "two nodes with the id 4"),
        (lambda nodes: nodes[3].update(id="x"), "the id 'x'"),
        (lambda nodes: nodes.append({"id": 20, "parent": 0}), "neither topics nor children"),
        (lambda nodes: nodes[3].update(label="Mine"), "changes the label of node 3"),
        (lambda nodes: nodes[3].update(name="Mine"), "names belong in names.csv"),
        (lambda nodes: nodes[3]["words"].pop(), "changes the words of node 3"),
    ],
)
def test_a_change_that_cannot_be_taken_whole_is_refused_by_its_cause(trained, tmp_path, change, cause):
    run = shutil.copytree(trained / "run", tmp_path / "run")
    change_tree(run, "treelad", change)
    before = contents(run / "treelad")
    assert all(cause in refusal(name, run, "--model=treelad") for name in ("show", "train"))
    assert contents(run / "treelad") == before
