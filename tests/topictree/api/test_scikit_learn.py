"""scikit-learn's conventions, and its own checks."""

import subprocess
import sys
from unittest import SkipTest

import joblib
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.model_selection import cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import estimator_checks_generator

from tests.pipeline.test_tagging import PATHS, posts
from topictree import NTSNTM, InputError, TopicTreeWarning, TreeLAD
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.treelad.settings import TreeLADSettings

FRAME = posts(120, length=20)
TEXTS, SUBJECTS = FRAME["text"].tolist(), FRAME["subject"].to_numpy()
NEW = [" ".join(f"s{subject}w{word}" for word in range(10)) for subject in range(4)]

EXCEPTIONS = {
    "check_no_attributes_set_in_init": "Settings are keywords beyond the signature, and get_params returns them.",
    "check_dict_unchanged": "The first prediction caches the classes and the nodes' ids. No parameter changes.",
    "check_dtype_object": "An array of objects is a list of texts.",
    "check_n_features_in_after_fitting": "Another number of columns is refused, but in our own words.",
    "check_estimators_empty_data_messages": "A matrix without columns is refused, but in our own words.",
    "check_fit2d_predict1d": "A row of numbers is refused, but in our own words.",
    "check_classifiers_classes": "It has the classes -1 and 1, which are refused as ambiguous.",
    "check_supervised_y_2d": "A column of labels is read without scikit-learn's own warning.",
    "check_decision_proba_consistency": "It ignores the tags, and gives negative numbers as counts.",
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [TreeLAD(sweeps=2, workers=0), NTSNTM(epochs=1, embedding_size=4, workers=0)],
    ids=lambda one: type(one).__name__,
)
def test_scikit_learns_checks_pass_but_for_the_named_exceptions(estimator):
    failed = {}
    for own, check in estimator_checks_generator(estimator, mark=None):
        try:
            check(own)
        except SkipTest:
            pass
        except Exception as error:
            failed[check.func.__name__] = repr(error)[:300]
    assert {name: error for name, error in failed.items() if name not in EXCEPTIONS} == {}


@pytest.mark.parametrize(
    "classes", [[10, 2, 30, 4], ["d", "c", "b", "a"], [0.5, 1.5, 2.5, 3.5], PATHS], ids=["int", "str", "float", "paths"]
)
def test_one_label_each_gives_an_array_of_those_classes(classes, tmp_path):
    model = TreeLAD(sweeps=2).fit(TEXTS, np.array(classes)[SUBJECTS])
    model.save(tmp_path)
    for own in (model, TreeLAD.load(tmp_path)):
        assert own.classes_.tolist() == sorted(classes)
        assert own.predict(NEW).tolist() == classes
        probabilities = own.predict_proba(NEW)
        np.testing.assert_allclose(probabilities.sum(axis=1), 1)
        assert own.classes_[probabilities.argmax(axis=1)].tolist() == classes
        np.testing.assert_allclose(expit(own.decision_function(NEW)), probabilities, rtol=1e-6)
        assert own.score(NEW, [*classes[:2], classes[0], None]) == pytest.approx(2 / 3)
    assert model.explain(NEW[1], classes[1]).score == pytest.approx(model.decision_function(NEW[1:2]).max(), abs=1e-3)


def test_a_document_without_a_known_word_takes_the_commonest_class_with_a_warning():
    model = TreeLAD(sweeps=2).fit(TEXTS, SUBJECTS == 0)
    with pytest.warns(TopicTreeWarning, match="no known word"):
        assert model.predict([NEW[0], ""]).tolist() == [True, False]
    assert model.decision_function(NEW).shape == (4,)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_an_indicator_matrix_gives_one_back(form):
    table = np.column_stack([np.eye(4, dtype=int), [1, 1, 0, 0], [0] * 4])
    model = TreeLAD(sweeps=2).fit(TEXTS, form(table[SUBJECTS]))
    np.testing.assert_array_equal(model.predict(NEW), table)
    np.testing.assert_array_equal(model.predict_proba(NEW) > 0.5, table)
    assert model.score(NEW, table) == 1


def test_lists_give_lists():
    model = TreeLAD(sweeps=2).fit(TEXTS, [[f"c{subject}"] for subject in SUBJECTS])
    assert model.predict([*NEW[:2], ""]) == [["c0"], ["c1"], []]


@pytest.mark.parametrize(
    ("classes", "mark"), [([0, 1, 2, 3], -1), ([0, 1, 2, 3], None), (list("abcd"), -1), (list("abcd"), None)]
)
def test_minus_one_and_none_mean_unlabelled(classes, mark):
    y = np.array([classes[subject] if row < 40 else mark for row, subject in enumerate(SUBJECTS)])
    model = TreeLAD(sweeps=2).fit(TEXTS, y)
    assert model.classes_.tolist() == model.predict(NEW).tolist() == classes


@pytest.mark.parametrize("form", [list, np.array, pd.Series, lambda y: np.array(y, float)[:, None]])
@pytest.mark.parametrize("scale", [[-1, 1], [-1, 0], [-1, 0, 1], [-1, 0, 1, None], [-2, -1, 1, 2], [-1, 0, 0.5, 1]])
def test_minus_one_is_refused_where_it_may_be_a_class(scale, form):
    with pytest.raises(InputError, match=r"Write None .* or rename the class"):
        TreeLAD().fit(TEXTS, form([scale[subject % len(scale)] for subject in SUBJECTS]))


def test_a_score_never_leaves_out_the_class_minus_one():
    y = np.minimum(SUBJECTS - 1, 1)
    model = TreeLAD(sweeps=2).fit(TEXTS, y.astype(str))
    assert model.predict(NEW).tolist() == ["-1", "0", "1", "1"]
    assert model.score(NEW, [-1, -1, 1, 1]) == 0.75
    with pytest.raises(InputError, match="Write None"):
        model.fit(TEXTS, np.where(y < 0, None, y)).score(NEW, [-1, 0, 1, 1])
    assert model.fit(TEXTS, SUBJECTS).score(NEW, [0, 1, -1, -1]) == 1


def test_set_params_refuses_an_unknown_name_and_changes_nothing():
    model = NTSNTM()
    with pytest.raises(ValueError, match=r"no parameter 'dpeth'\. Did you mean depth"):
        model.set_params(epochs=1, dpeth=3)
    with pytest.raises(ValueError, match="no parameter 'depth'"):
        make_pipeline(TreeLAD()).set_params(treelad__depth=3)
    assert model.get_params() == NTSNTM().get_params()


def test_get_params_gives_every_setting_as_fit_would_use_it(tmp_path):
    (config := tmp_path / "mine.yaml").write_text("ntsntm:\n  depth: 5\n")
    models = NTSNTM(), NTSNTM(depth=2), NTSNTM(widths=[2, 4, 8]), NTSNTM(settings={"ntsntm.depth": 2})
    for model, depth in zip((*models, NTSNTM(config=config)), (NTSNTMSettings().depth, 2, 4, 2, 5), strict=True):
        assert model.get_params()["depth"] == depth
        assert NTSNTM(**model.get_params()).get_params() == clone(model).get_params() == model.get_params()
    assert TreeLAD().get_params().keys() >= TreeLADSettings.model_fields.keys()
    searched = clone(TreeLAD(sweeps=2)).set_params(preset="paper")
    assert (searched.get_params()["classifier"], repr(searched)) == (False, "TreeLAD(sweeps=2, preset='paper')")


def test_pipelines_and_cross_validation():
    pipeline = make_pipeline(CountVectorizer(), TreeLAD(sweeps=2))
    assert is_classifier(pipeline)
    assert cross_val_score(pipeline, TEXTS, SUBJECTS, cv=2, scoring="accuracy", error_score="raise").min() > 0.9
    probabilities = cross_val_predict(TreeLAD(sweeps=2), TEXTS, SUBJECTS, cv=2, method="predict_proba")
    assert np.mean(probabilities.argmax(axis=1) == SUBJECTS) > 0.9


def test_set_output_names_the_columns_and_keeps_the_index():
    model = clone(make_pipeline(NTSNTM(epochs=1, embedding_size=4)).set_output(transform="pandas"))
    frame = model.fit_transform(pd.Series(TEXTS, range(100, 220)))
    assert frame.columns.tolist() == model[0].get_feature_names_out().tolist()
    assert frame.index.tolist() == list(range(100, 220))


@pytest.mark.parametrize("estimator", [TreeLAD(sweeps=2), NTSNTM(epochs=1, embedding_size=4)], ids=repr)
def test_joblib_carries_a_fitted_model_to_another_process_without_documents_or_credentials(estimator, tmp_path):
    model = clone(estimator).set_params(settings={"storage.options": {"secret": "hunter2"}}).fit(TEXTS, SUBJECTS)
    method = "predict" if isinstance(model, TreeLAD) else "transform"
    wanted = getattr(model, method)(NEW)
    joblib.dump((model, NEW), tmp_path / "model.joblib")
    del model
    assert not any(text.encode() in (tmp_path / "model.joblib").read_bytes() for text in ("hunter2", *TEXTS))
    program = f"import joblib; model, new = joblib.load('model.joblib'); joblib.dump(model.{method}(new), 'found')"
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(joblib.load(tmp_path / "found"), wanted)
