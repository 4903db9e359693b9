"""What the package imports: its layers, and its declared dependencies."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def imports_in(*files):
    for file in files:
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def sources(*folders):
    return [file for folder in folders for file in (ROOT / folder).rglob("*.py")]


def normalised(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def test_the_models_know_nothing_of_clusters_storage_or_the_pipeline():
    imported = set(imports_in(*sources("models")))
    assert "numpy" in imported
    forbidden = ("dask", "distributed", "fsspec", "topictree.pipeline", "topictree.api", "topictree.commands")
    assert [name for name in imported if name.startswith(forbidden)] == []
    code = "import sys, topictree.models.ntsntm.training, topictree.models.treelad.training; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in loaded if name.startswith(("dask", "distributed", "fsspec", "topictree.pipeline"))] == []


def test_the_declared_dependencies_are_exactly_those_imported():
    modules = {name.partition(".")[0] for name in imports_in(*sources("models", "pipeline", "topictree"))}
    # scikit-learn is imported only in a hook that it calls itself, and zstd is in Python from 3.14 on.
    modules -= {*sys.stdlib_module_names, "topictree", "sklearn", "compression", "backports"}
    owners = packages_distributions()
    declared = {
        normalised(requirement) for requirement in PROJECT["dependencies"] + PROJECT["optional-dependencies"]["stem"]
    }
    assert {normalised(owners[module][0]) for module in modules} == declared - {"backports-zstd"}
