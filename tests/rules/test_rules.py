"""A stage whose result changes must raise its rules version, or users' runs would be skipped as up to date."""

import json

import pytest

from tests.rules.figures import CASES
from tests.rules.record import RECORDED, changes, refusals
from topictree.models.ntsntm import word_vectors

BEFORE = json.loads(RECORDED.read_text(encoding="utf-8"))
COMMAND = "python -m tests.rules.record"


@pytest.mark.parametrize("name", CASES)
def test_a_stage_gives_what_was_recorded_for_its_rules_version(name, tmp_path, cluster):
    case = CASES[name]
    assert BEFORE.get(name, {}).get("version") == case.version, f"run `{COMMAND}`"
    assert BEFORE[name]["figures"]
    assert not changes(BEFORE[name]["figures"], case.figures(tmp_path, cluster)), f"raise {case.rules}; run `{COMMAND}`"


def test_another_constant_in_training_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(word_vectors, "_DECAY", 1.05 * word_vectors._DECAY)
    name = "train ntsntm, default"
    assert changes(BEFORE[name]["figures"], CASES[name].figures(tmp_path, None))


def test_other_figures_are_recorded_only_under_a_higher_or_an_unreleased_version():
    def entry(version, **figures):
        return {"stage": {"version": version, "figures": figures}}

    before = entry(2, loss=1.0, words="abc")
    assert refusals(before, entry(2, loss=1.1, words="abc"), False) == ["stage: loss: 1.0, now 1.1"]
    assert refusals(before, entry(1, loss=1.0), False) == ["stage: words: abc, now gone"]
    assert not refusals(before, entry(2, loss=1.00001, words="abc", new=1), False)
    assert not refusals(before, entry(3, loss=1.1, words="abd"), False)
    assert not refusals(before, entry(2, loss=1.1, words="abd"), True)
