"""The benchmarks take too long to run here, but they must not fall behind the source."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pkgutil import resolve_name
from types import ModuleType

import pytest

from tests.test_packaging import imports_in
from tests.tools import ROOT

OWN = ("topictree.", "benchmarks.", "tests.")


@pytest.mark.parametrize("file", sorted((ROOT / "benchmarks").glob("*.py")), ids=lambda file: file.stem)
def test_a_benchmark_imports_and_so_would_its_functions(file, monkeypatch):
    if find_spec("tomotopy") is None:  # the one peer that the dev extra leaves out, as it has few wheels
        monkeypatch.setitem(sys.modules, "tomotopy", ModuleType("tomotopy"))
    module = import_module(f"benchmarks.{file.stem}")
    assert callable(getattr(module, "main", None)) or "__main__" not in file.read_text(encoding="utf-8")
    for name in imports_in(file):
        if name.startswith(OWN):
            resolve_name(name)


@pytest.mark.parametrize(("preset", "most"), [("default", 60), ("coherent", 400), ("paper", 400)])
def test_a_step_reads_no_value_back_and_launches_few_operations(preset, most):
    from benchmarks.ntsntm_operations import operations_in_a_step

    assert 20 < operations_in_a_step(preset) <= most


def test_a_class_is_judged_by_its_best_branch_on_any_level():
    from benchmarks.forums import best_f1s

    # a has all of branch 1, which also holds 50 of b. b's best is its leaf 4. c is too small to count.
    paths = [(1, 2)] * 100 + [(1, 3)] * 100 + [(1, 4)] * 50 + [()] * 50 + [(5,)] * 99
    classes = [("a",)] * 200 + [("b",)] * 100 + [("c",)] * 99
    assert best_f1s(paths, classes) == pytest.approx([2 * 200 / (250 + 200), 2 * 50 / (50 + 100)])
