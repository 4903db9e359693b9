"""Settings of TREE-LAD."""

from topictree.models.settings import Section


class TreeLADSettings(Section):
    sweeps: int = 50
