"""report.html as a stored file: whose it is, and whether it still describes its run."""

from topictree.errors import Cure, InputError
from topictree.pipeline.storage import Location

REPORT = "report.html"
FORMAT = 1
_TITLE_ENDING = " · topic tree</title>\n".encode()
_CLOSING_START = b"<!-- topictree report, "
_STALE_NOTICE = (
    b'<p class="notice" id="stale" role="alert">This report is out of date: its run has changed since it was written. '
    b"<code>topictree report RUN</code> writes it again.</p>\n"
)


def closing_line(inputs: str) -> bytes:
    """It comes last, so that it also shows the file to be whole. `inputs` is a fingerprint of what made the page."""
    return _CLOSING_START + f"format {FORMAT}, made from {inputs} -->\n".encode()


def earlier_report(file: Location, cure: Cure | None = None) -> bytes:
    """Empty if there is none. Any other file is refused."""
    page = file.read_bytes() if file.exists() else b""
    if page and _TITLE_ENDING not in page:
        raise InputError(
            f"{file} is not a report that topictree wrote.",
            cure or Cure("Move it away, or choose another folder for the run."),
        )
    return page


def mark_report_stale(run: Location) -> None:
    """People pass the page around, so the page itself must say so."""
    page = (run / REPORT).read_bytes() if (run / REPORT).exists() else b""
    if _TITLE_ENDING in page and _STALE_NOTICE not in page:
        body = page.rpartition(_CLOSING_START)[0] or page
        (run / REPORT).write_bytes(body.replace(b"<main>\n", b"<main>\n" + _STALE_NOTICE, 1) + closing_line("nothing"))
