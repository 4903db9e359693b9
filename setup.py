"""Refuse to build from a checkout whose symlinks became plain files: the wheel would hold no code."""

from pathlib import Path

from setuptools import setup

for name in ("models", "pipeline"):
    if not (Path(__file__).parent / "topictree" / name / "__init__.py").is_file():
        raise SystemExit(
            f"topictree/{name} should be a symlink to ../{name}, but this checkout has no symlinks. "
            "Clone it again with `git clone -c core.symlinks=true` (on Windows, turn on Developer Mode first)."
        )

setup()
