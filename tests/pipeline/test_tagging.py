"""TREE-LAD as a tagger, through the commands: paths, explanations, doubts, vectors and the scores of each label."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support

from tests.commands import command, refusal
from tests.pipeline.runs import read_json
from topictree import TopicTreeWarning, Tree, TreeLAD
from topictree.pipeline.sources.labels import with_ancestors

PATHS = ["Home > Garden > Other", "Home>Kitchen>Baking", "Hobby › Sport › Cycling", "Hobby > Science > Other"]


def posts(size, seed=0, length=10, subjects=4):
    """Six words in ten are those of the post's subject: `s2w7` is a word of subject 2."""
    random = np.random.default_rng(seed)
    classes = random.integers(subjects, size=size)
    owners = np.where(
        random.random((size, length)) < 0.6, classes[:, None], random.integers(subjects, size=(size, length))
    )
    texts = [" ".join(f"s{owner}w{random.integers(30)}" for owner in row) for row in owners]
    return pd.DataFrame({"id": [f"d{number}" for number in range(size)], "text": texts, "subject": classes})


def trained(folder, frame, *settings):
    frame.to_json(source := folder / "docs.jsonl", orient="records", lines=True)
    command("prepare", source, "--out", folder / "run", *(f"--set={setting}" for setting in settings))
    command("train", folder / "run", "--model=treelad", "--set=treelad.sweeps=10")
    return folder / "run"


@pytest.fixture(scope="module")
def swapped(tmp_path_factory):
    """The first 40 have a wrong label, and the last 400 none."""
    frame = posts(1200)
    frame["labels"] = [
        f"c{(subject + (row < 40)) % 4}" if row < 800 else None for row, subject in enumerate(frame["subject"])
    ]
    return trained(tmp_path_factory.mktemp("swapped"), frame), frame.set_index("id")


@pytest.mark.parametrize(
    ("label", "separator", "labels"),
    [
        ("A>B -> C", ">", ["A", "A > B", "A > B > C"]),
        ("Games > 3D", ">", ["Games", "Games > 3D"]),
        ("A/B", "/", ["A", "A > B"]),
        *((label, ">", [label]) for label in ("age > 65", ">50K", "<b>x", "TCP/IP", "x >= y", "A >")),
        ("A > B", None, ["A > B"]),
    ],
)
def test_what_is_a_path(label, separator, labels):
    assert with_ancestors([label], separator) == labels


def test_paths_give_the_tree_their_ancestors_and_their_own_words(tmp_path):
    frame = posts(200)
    run = trained(tmp_path, frame.assign(labels=[PATHS[subject] for subject in frame["subject"]]))
    tree = Tree.load(run)
    assert len(tree) == 1 + 2 + 4 + 4
    for node in tree.nodes[1:]:
        assert (tree.parent(node).label or "") == node.label.rpartition(" > ")[0]
    for label, subject in (("Home > Garden", 0), ("Home > Garden > Other", 0), ("Hobby > Science > Other", 3)):
        assert all(word.startswith(f"s{subject}") for word in tree[label].words[:8])
    predicted = TreeLAD.load(run).predict(["s1w1 s1w2 s1w3"])
    assert predicted == [["Home", "Home > Kitchen", "Home > Kitchen > Baking"]]
    explained = json.loads(command("explain", run, "--text", "s1w1 s1w2 s1w3", "--json"))
    assert explained["path"] == predicted[0]


def test_an_explanation_adds_up_to_the_stored_score(swapped):
    run, frame = swapped
    stored = pd.read_parquet(run / "treelad/documents").set_index("id")
    for name in ("d0", "d1", "d2", "d100", "d1000"):
        row = stored.loc[name]
        for label, score in zip(row["labels"], row["label_scores"], strict=True):
            found = json.loads(command("explain", run, "--id", name, "--label", label, "--json"))
            total = found["baseline"] + sum(word["contribution"] for word in found["words"])
            assert (found["score"], expit(total)) == pytest.approx((total, score), rel=1e-4)
            assert {word["word"] for word in found["words"]} == set(frame["text"][name].split())
            assert found["is_predicted"] == (label in row["predicted_labels"])
            assert found["is_from_folds"] == (row["split"] == "train" and name != "d1000")
    before, against = command("explain", run, "--text", "s0w1 s0w2 s0w3 s2w1").split("Against:")
    assert "c0: probability" in before
    assert "s0w1" in before
    assert "s2w1" in against


def test_what_cannot_be_explained_is_refused(swapped, tmp_path):
    run, _ = swapped
    assert "--id or by --text" in refusal("explain", run)
    assert "no document with the id 'x'" in refusal("explain", run, "--id=x")
    assert "nearest is 'c1'" in refusal("explain", run, "--id=d0", "--label=c11")
    assert "knows no word" in refusal("explain", run, "--text=zebra")
    command(
        "train", tmp_path, "--corpus", run, "--model=treelad", "--set=treelad.preset=paper", "--set=treelad.sweeps=2"
    )
    assert "no classifier" in refusal("explain", tmp_path, "--id=d0")
    assert "no classifier" in refusal("documents", tmp_path, "--suspect-labels", "--out", tmp_path / "a.csv")


def test_swapped_labels_come_first_among_the_suspects(swapped, tmp_path):
    run, frame = swapped
    command("documents", run, "--suspect-labels", "--out", tmp_path / "suspects.parquet")
    first = pd.read_parquet(tmp_path / "suspects.parquet").head(30)
    assert first["suspicion"].is_monotonic_decreasing
    caught = first[first["id"].isin(frame.index[:40])]
    assert len(caught) >= 26
    assert caught["doubted_label"].tolist() == frame["labels"][caught["id"]].tolist()
    assert caught["suggested_label"].tolist() == [f"c{subject}" for subject in frame["subject"][caught["id"]]]


def test_a_missing_label_is_suggested(tmp_path):
    one, other = posts(600, 1), posts(600, 2)
    labels = [sorted({f"c{a}", f"c{b}"}) for a, b in zip(one["subject"], other["subject"], strict=True)]
    shortened = [row for row, own in enumerate(labels) if own[1:]][:20]
    given = [own[:1] if row in shortened else own for row, own in enumerate(labels)]
    first = Tree.load(trained(tmp_path, one.assign(text=one["text"] + " " + other["text"], labels=given))).documents(
        suspect_labels=True, limit=25
    )
    caught = first[first["id"].isin([f"d{row}" for row in shortened])]
    assert len(caught) >= 10
    assert caught["suggested_label"].tolist() == [labels[int(name[1:])][1] for name in caught["id"]]


def test_the_documents_to_label_next_are_unlabelled_close_calls_of_every_label(swapped):
    run, frame = swapped
    stored, asked = (
        pd.read_parquet(run / "treelad/documents").set_index("id"),
        Tree.load(run).documents(label_next=True, limit=40),
    )
    assert frame["labels"][asked["id"]].isna().all()
    assert asked["predicted_labels"].str[0].value_counts().min() >= 7
    best = stored["label_scores"].str[0]
    assert best[asked["id"]].max() < best[frame.index[800:]].median()


def test_infer_on_the_training_file_gives_the_stored_scores_and_predict_the_fitted_ones(swapped, tmp_path):
    run, frame = swapped
    command("infer", run, run.parent / "docs.jsonl", "--out", tmp_path / "placed")
    stored, placed = (
        pd.read_parquet(path).set_index("id").loc[frame.index]
        for path in (run / "treelad/documents", tmp_path / "placed")
    )
    np.testing.assert_array_equal(np.stack(stored["label_scores"]), np.stack(placed["label_scores"]))
    assert (stored["predicted_labels"].str.len() == 1).all()
    model = TreeLAD.load(run)
    fitted = model.predict_proba(frame.reset_index())
    np.testing.assert_array_equal(fitted, model.predict_proba(frame["text"].tolist()))
    is_same = np.isclose(fitted.max(axis=1), stored["label_scores"].str[0], rtol=0, atol=1e-7)
    assert (is_same == ((stored["split"] != "train") | frame["labels"].isna())).mean() > 0.99


def test_evaluate_gives_scikit_learns_figures_for_each_label(swapped):
    run, frame = swapped
    printed = command("evaluate", run)
    stored = pd.read_parquet(run / "treelad/documents").set_index("id").query("split == 'test'")
    stored = stored[frame["labels"][stored.index].notna()]
    wanted, predicted, names = (
        frame["labels"][stored.index],
        stored["predicted_labels"].str[0],
        ["c0", "c1", "c2", "c3"],
    )
    scores = read_json(run / "metrics.json")["treelad"]["labels"]
    found = pd.DataFrame(scores["by_label"]).set_index("label").loc[names]
    np.testing.assert_allclose(found.T.to_numpy(float), precision_recall_fscore_support(wanted, predicted))
    matrix = confusion_matrix(wanted, predicted) * (1 - np.eye(4))
    pairs = {(pair["label"], pair["predicted"]): pair["documents"] for pair in scores["confusions"]}
    assert pairs == {(names[row], names[column]): matrix[row, column] for row, column in np.argwhere(matrix)}
    best = stored["label_scores"].str[0].astype(float)
    gaps = ((wanted == predicted) - best).groupby((best * 10).astype(int).clip(0, 9)).sum()
    assert scores["classifier"]["calibration_error"] == pytest.approx(gaps.abs().sum() / len(best), abs=1e-6)
    assert "precision" in printed
    assert "taken for" in printed


def test_the_classifier_reads_given_vectors_in_training_and_after(tmp_path):
    def with_vectors(size, seed):
        random = np.random.default_rng(seed)
        coins = random.integers(2, size=size)
        vectors = np.eye(4)[coins] + random.normal(0, 0.2, (size, 4))
        return posts(size, seed).assign(vec=vectors.tolist(), labels=np.array(["no", "yes"])[coins])

    run, new = trained(tmp_path, with_vectors(300, 0), "corpus.embedding_field=vec"), with_vectors(100, 1)
    model = TreeLAD.load(run / "treelad")
    assert model.score(new, new["labels"]) > 0.95
    assert TreeLAD.load(run).evaluate()["labels"]["classifier"]["precision_at_1"] > 0.9
    assert "_vector" not in [*model.place(new), *pd.read_parquet(run / "treelad/documents")]
    assert model.explain(new["text"][0], new["labels"][0], vector=new["vec"][0]).vector > 1
    for words_alone in (new["text"].tolist(), new[["text"]]):
        with pytest.warns(TopicTreeWarning, match="100 documents without one"):
            model.predict(words_alone)


def test_the_classifier_reads_an_encoders_vectors():
    pytest.importorskip("sentence_transformers")
    seen = {"pets": "cat dog puppy kitten hamster", "money": "bank loan credit debt mortgage"}
    texts = [f"note about a {word}" for words in seen.values() for word in words.split()]
    model = TreeLAD(sweeps=2, settings={"ntsntm.embeddings": "sentence-transformers/all-MiniLM-L6-v2"})
    model.fit(texts, np.repeat(list(seen), 5))
    new = [f"note about a {word}" for word in ("rabbit", "terrier", "overdraft", "lender")]
    for form in (list, pd.Series):
        assert model.predict(form(new)).tolist() == ["pets", "pets", "money", "money"]
