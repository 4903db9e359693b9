"""Headless Chromium, for the report's tests, benchmark and screenshot."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

NO_CHROMIUM = "No Chromium is installed. Run `.ci/install-debian chromium`, or put chromium on PATH."
_OFFLINE = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


@contextmanager
def chromium():
    if (path := find_chromium()) is None:
        raise RuntimeError(NO_CHROMIUM)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=_OFFLINE) as browser:
        yield browser
