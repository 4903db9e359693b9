"""Decide a tree's shape, in the same way on every rank."""

from dataclasses import dataclass

import numpy as np

from topictree.models.documents import Documents
from topictree.models.ntsntm.network import Network
from topictree.models.ntsntm.reshaping import Survey, beside_siblings, with_leaves, with_middle_levels
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.ntsntm.structure import Indices, distinct_leaves, group_leaves, heaviest_leaves, nearest_leaves
from topictree.models.rank import Group, from_first_rank

_ORDINARY_MASS = 0.6


@dataclass(frozen=True)
class Shaper:
    settings: NTSNTMSettings
    sample: Documents
    group: Group
    inherited: int
    """How many leaves, the last ones, come from an earlier model. They keep their place in the tree."""

    def has_work(self, network: Network) -> bool:
        return self.settings.links == "clustered" and network.widths[-1] > self.inherited

    def reshaped(self, network: Network, is_final: bool) -> Network:
        """Without its redundant leaves. Finally, also without its lightest, and with a parent for each new one."""
        survey = Survey.take(network, self.sample, self.group)
        leaves = np.arange(network.widths[-1])
        kept = leaves
        if is_final:
            # Where all leaves weigh much the same, the lightest is as real as the rest.
            is_spared = (survey.masses >= _ORDINARY_MASS * survey.masses.mean()) | (
                leaves >= len(leaves) - self.inherited
            )
            kept = np.union1d(heaviest_leaves(survey.masses, self.settings.active_mass), leaves[is_spared])
        kept = kept[distinct_leaves(survey.profiles[kept], survey.background, self.inherited)]
        kept = np.flatnonzero(self._agreed(np.isin(leaves, kept).astype(np.int64)))
        network = with_leaves(network, kept)
        if not is_final:
            return network
        if self.inherited:
            siblings = nearest_leaves(survey.profiles[kept], len(kept) - self.inherited)
            return beside_siblings(network, self._agreed(siblings))
        ancestors = group_leaves(survey.profiles[kept], self.settings.level_widths()[1:-1])
        return with_middle_levels(network, [self._agreed(level) for level in ancestors])

    def active_leaves(self, network: Network) -> Indices:
        """A clustered tree has been cut already, and loses only leaves that have died since."""
        masses = Survey.take(network, self.sample, self.group).masses
        if self.settings.links == "learned":
            return heaviest_leaves(masses, self.settings.active_mass)
        return np.flatnonzero(masses >= (1 - self.settings.active_mass) * masses.mean())

    def _agreed(self, decision: Indices) -> Indices:
        """A close call could go differently on another processor."""
        from_first_rank(self.group, decision)
        return decision
