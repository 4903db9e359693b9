"""The report of a 5,000-node tree, beside that of a run as it was trained: size, and speed in headless Chromium.

python -m benchmarks.report_size RUN      # a local run with TREE-LAD; it is copied, not changed
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from tests.browser import chromium
from tests.pipeline.stages.report.helpers import enlarge
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.report.report import report

NODES, ROUNDS = 5000, 5
ACTIONS = {
    "open": None,
    "search": "const box = document.getElementById('search'); box.value = 's'; box.dispatchEvent(new Event('input'))",
    "zoom": "document.querySelectorAll('#picture .label')[1].click()",
    "outline": "document.querySelector('#views :last-child').click(); document.getElementById('expand-all').click()",
}
UNTIL_PAINTED = """async () => {{
    const started = {started};
    {action};
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return performance.now() - started;
}}"""


def milliseconds(browser, file):
    with browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce") as page:
        page.goto(f"{file.as_uri()}#treelad")
        return [
            page.evaluate(UNTIL_PAINTED.format(started="performance.now()" if action else 0, action=action or ""))
            for action in ACTIONS.values()
        ]


def main(source):
    print("run", "write, processor s", "MB", *(f"{name}, ms" for name in ACTIONS), sep=" | ")
    with tempfile.TemporaryDirectory() as scratch:
        folder = shutil.copytree(source, Path(scratch) / "run", ignore=shutil.ignore_patterns("report.html", "ntsntm"))
        for name in ("as trained", f"{NODES} nodes"):
            if name != "as trained":
                enlarge(folder, NODES)
            started = time.process_time()
            file = Path(report(Run.open(str(folder)), InProcess(), Progress(quiet=True)).path)
            seconds = time.process_time() - started
            with chromium() as browser:
                rounds = [milliseconds(browser, file) for _ in range(ROUNDS)]
            medians = (f"{median(times):.0f}" for times in zip(*rounds, strict=True))
            print(name, f"{seconds:.1f}", f"{file.stat().st_size / 1e6:.1f}", *medians, sep=" | ")


if __name__ == "__main__":
    main(sys.argv[1])
