"""Settings of the evaluate stage."""

from topictree.models.settings import Section


class EvaluateSettings(Section):
    pass
