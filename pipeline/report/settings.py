"""Settings of the report."""

from pydantic import Field

from topictree.models.settings import Section


class ReportSettings(Section):
    title: str | None = None
    """The report's heading. By default, the run folder's name."""
    excerpts: bool = True
    """Quote the start of each typical document. Without this, the report gives only their ids."""
    documents: int | None = Field(None, ge=0, le=100)
    """Typical documents for each node. By default 5, and fewer past 2,000 nodes to keep the file small."""
