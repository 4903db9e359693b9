"""Settings of the report."""

from topictree.models.settings import Section


class ReportSettings(Section):
    pass
