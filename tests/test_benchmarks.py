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


def test_a_default_step_reads_no_value_back_and_launches_few_operations():
    """A tensor on the `meta` device has no value to read."""
    from benchmarks.ntsntm_operations import operations_in_a_step

    assert 20 < operations_in_a_step("default") <= 60


def test_a_networks_step_reads_no_value_back():
    from benchmarks.ntsntm_operations import operations_in_a_step

    assert 100 < operations_in_a_step("coherent") <= 426  # as many as in version 0.1.0
