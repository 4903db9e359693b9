"""Record anew what each stage gives under its rules version: python -m tests.rules.record"""

import argparse
import json
import math
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.rules.figures import CASES, Figures
from topictree.pipeline.cluster.cluster import Cluster

RECORDED = Path(__file__).with_name("recorded.json")
TOLERANCE = 2e-3
"""Kernels for other instruction sets, and other signs of axes, move a figure by up to 5e-4."""


def changes(before: Figures, now: Figures) -> list[str]:
    """A figure that is only new, such as a new setting's default, is no change."""
    return [
        f"{name}: {value}, now {now.get(name, 'gone')}"
        for name, value in before.items()
        if name not in now or not _is_same(value, now[name])
    ]


def _is_same(before, now) -> bool:
    if isinstance(before, float) and isinstance(now, float):
        return math.isclose(before, now, rel_tol=TOLERANCE, abs_tol=1e-6)
    return before == now


def refusals(before: dict, now: dict, is_unreleased: bool) -> list[str]:
    """The changes for which no version has risen."""
    return [
        f"{case}: {change}"
        for case in now
        if case in before and now[case]["version"] <= before[case]["version"] and not is_unreleased
        for change in changes(before[case]["figures"], now[case]["figures"])
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--unreleased", action="store_true", help="no release has the versions whose figures change")
    is_unreleased, now = parser.parse_args().unreleased, {}
    before = json.loads(RECORDED.read_text(encoding="utf-8"))
    with Cluster(workers=2) as cluster:
        for name, case in CASES.items():
            with TemporaryDirectory() as folder:
                now[name] = {"version": case.version, "figures": case.figures(Path(folder), cluster)}
    changed = (name for name in now if name in before and changes(before[name]["figures"], now[name]["figures"]))
    print(f"Changed: {'; '.join(f'{name} ({CASES[name].rules})' for name in changed) or 'nothing'}.")
    if refused := refusals(before, now, is_unreleased):
        cure = "Nothing was recorded. Raise the versions of these, or add --unreleased if no release has them."
        sys.exit("\n".join([*refused, cure]))
    # Six digits, so that rounding alone seldom changes the file.
    rounded = json.loads(json.dumps(now), parse_float=lambda text: float(f"{float(text):.6g}"))
    RECORDED.write_text(json.dumps(rounded, indent=1, sort_keys=True) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
