"""Settings of the prepare stage."""

from topictree.models.settings import Section


class CorpusSettings(Section):
    text_field: str = "text"
