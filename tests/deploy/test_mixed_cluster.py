"""Two real workers, of which one says that it has a GPU. Only the choice of ranks is tested, as that needs no CUDA."""

import pytest

from topictree.errors import TopicTreeError
from topictree.pipeline.cluster.gang import member
from topictree.pipeline.cluster.gang.roster import Roster
from topictree.pipeline.settings.sections import ClusterSettings
from topictree.pipeline.stages.train import ntsntm, treelad


def test_ntsntm_takes_the_gpu_workers_and_treelad_takes_all(cluster):
    def claim_a_gpu():
        member.real_gpus, member.visible_gpus = member.visible_gpus, lambda: ["one"]

    def give_it_up():
        member.visible_gpus = vars(member).pop("real_gpus")

    def ranks(trainer, lost=None, **settings):
        return Roster(cluster, ClusterSettings(**settings), trainer.uses_gpu, print).muster(lost)

    plain, with_gpu = cluster.worker_addresses()
    cluster.client.run(claim_a_gpu, workers=[with_gpu])
    try:
        assert ranks(ntsntm.TRAINER) == {with_gpu: "cuda:0"}
        assert ranks(treelad.TRAINER) == {plain: "cpu", with_gpu: "cpu"}
        assert ranks(ntsntm.TRAINER, min_workers=2) == {with_gpu: "cuda:0"}
        with pytest.raises(TopicTreeError, match="has 1 usable workers"):
            ranks(ntsntm.TRAINER, min_workers=2, require_gpus=True)
        assert ranks(ntsntm.TRAINER, {plain: "cpu", "gone": "cpu"}, min_workers=2) == {with_gpu: "cuda:0"}
        two_gpus = {with_gpu: "cuda:0", "gone": "cuda:0"}
        assert ranks(ntsntm.TRAINER, two_gpus, replacement_seconds=0) == {with_gpu: "cuda:0"}
        with pytest.raises(TopicTreeError, match="has 1 usable workers"):
            ranks(ntsntm.TRAINER, two_gpus, min_workers=2, replacement_seconds=0, wait_seconds=0)
    finally:
        cluster.client.run(give_it_up, workers=[with_gpu])
