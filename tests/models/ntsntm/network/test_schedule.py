"""The paper preset's schedule, against the authors' numbers."""

import pytest

from topictree.models.ntsntm.network.schedule import Schedule
from topictree.models.ntsntm.settings import NTSNTMSettings


@pytest.mark.parametrize(("chosen", "passes_a_stair"), [({}, 10), ({"epochs": 99}, 1)])
def test_the_weight_rises_by_stairs_over_a_third_of_the_passes(chosen, passes_a_stair):
    schedule = Schedule.of(NTSNTMSettings(preset="paper", **chosen), documents=5120)
    assert (schedule.epochs, schedule.steps_per_epoch) == (99 * passes_a_stair, 10)
    wanted = [0.03 * (1 + step // (10 * passes_a_stair)) for step in range(schedule.steps // 3)]
    found = list(map(schedule.annealing, range(schedule.steps)))
    assert found == pytest.approx(wanted + [1] * (schedule.steps - len(wanted)))
    assert {schedule.step_size(step, step) for step in range(schedule.steps)} == {1}
