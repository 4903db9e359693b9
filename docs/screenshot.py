"""Takes docs/report.png. After `make demo`, run `python -m docs.screenshot topictree-demo`."""

import sys
from pathlib import Path

from tests.browser import chromium

if __name__ == "__main__":
    with chromium() as browser:
        page = browser.new_page(viewport={"width": 1500, "height": 1010}, reduced_motion="reduce")
        page.goto((Path(sys.argv[1]) / "report.html").resolve().as_uri())
        page.screenshot(path=Path(__file__).with_name("report.png"))
