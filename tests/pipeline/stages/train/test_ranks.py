"""Given the same batches and noise, the ranks of nTSNTM take the steps that one process takes."""

import numpy as np
import pytest
import torch

from tests.models.ntsntm.network.helpers import WORDS, batch_of, jittered_network, noise_for, random_counts, small
from tests.pipeline.gangs import run_gang
from topictree.models.core.association import Association
from topictree.models.core.documents import Documents
from topictree.models.core.rank import Alone
from topictree.models.ntsntm.network.objective import Noise
from topictree.models.ntsntm.network.step import Learner
from topictree.pipeline.settings.sections import ClusterSettings


@pytest.mark.parametrize("preset", ["coherent", "paper"])
def test_two_ranks_reach_the_weights_of_one_process(cluster, preset):
    settings = small(preset=preset)

    def weights_after_twelve_steps(group, rows):
        network = jittered_network(settings, torch.float64)
        association = Association.count(Documents.from_matrix(random_counts(100)), WORDS, Alone())
        learner = Learner(network, settings, group, 200.0, association)
        for step in range(12):
            counts = random_counts(16, seed=step)
            whole = noise_for(network, batch_of(counts), settings.word_dropout)
            entries = slice(np.count_nonzero(counts[: rows.start]), np.count_nonzero(counts[: rows.stop]))
            visible = None if whole.visible is None else whole.visible[entries]
            learner.step(batch_of(counts[rows]), Noise(whole.uniform[rows], whole.normal[rows], visible))
        return torch.cat([weight.ravel() for weight in network.weights.values()]).numpy()

    def task(member):
        return weights_after_twelve_steps(member.group, (slice(0, 7), slice(7, 16))[member.group.rank])

    alone = weights_after_twelve_steps(Alone(), slice(0, 16))
    start = torch.cat([weight.ravel() for weight in jittered_network(settings, torch.float64).weights.values()])
    assert np.median(abs(alone - start.numpy())) > 1e-3
    for together in run_gang(cluster, task, ClusterSettings()):
        np.testing.assert_allclose(together, alone, rtol=0, atol=1e-8)
