"""Settings of nTSNTM."""

from topictree.models.settings import Section


class NTSNTMSettings(Section):
    epochs: int = 50
