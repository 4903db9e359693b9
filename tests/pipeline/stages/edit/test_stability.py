"""A stability that was not measured is null, wherever it is stored or shown."""

import csv
import io
from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq

from tests.pipeline.runs import read_json
from topictree import Tree
from topictree.models.tree.fitted import Topics


def test_a_model_says_with_nan_that_it_has_not_measured_a_topic():
    topics = Topics(np.array([-1, 0, 0]), np.full(3, -1), np.eye(3, dtype=np.float32))
    measured = replace(topics, stabilities=np.array([1, np.nan, 0.25], np.float32))
    assert [measured.stability_of(rows) for rows in ([1], [2], [0, 2], [])] == [None, 0.25, None, None]
    assert topics.stability_of([2]) is None


def test_among_labels_and_edits_only_the_children_of_a_split_have_one(run):
    tree = Tree.load(run, "treelad")
    tree.split("n00", 2), tree.group("n10", "n11"), tree.merge("n20", "n21")
    children = {node.id for node in tree.children("n00")}
    stored = read_json(run / "treelad/tree.json")["nodes"], pq.read_table(run / "treelad/nodes.parquet").to_pylist()
    for nodes in (*stored, csv.DictReader(io.StringIO(tree.to_csv()))):
        assert {int(node["id"]) for node in nodes if node["stability"] not in (None, "")} == children
    assert tree.node_table()["stability"].count() == len(children) == 2


def test_a_group_of_learned_topics_has_none(run):
    tree = Tree.load(run, "ntsntm")
    first, second, _ = tree.children(tree.root)
    tree.group(first, second, name="Mine")
    assert (tree["Mine"].stability, tree[first.id].stability) == (None, first.stability)
    assert first.stability > 0
