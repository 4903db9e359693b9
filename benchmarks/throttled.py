"""Check the model of many workers against real gangs of 2, 4 and 8 ranks, on a link of limited speed.

It needs root on Linux, for a network namespace of its own, whose loopback interface all ranks then share.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from functools import partial

import numpy as np

from benchmarks import many_workers as model
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.gang.gang import Gang
from topictree.pipeline.cluster.gang.member import Member
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.settings.sections import ClusterSettings

BYTES_A_SECOND = 250_000_000


def real_seconds(run: Run, member: Member) -> list[float]:
    """Of an epoch and of a sweep."""
    found = []
    with model.share_of(run, member.group) as rank:
        for work in (model.ntsntm_epoch(run, model.shuffled(run, rank)), model.treelad_sweep(run, rank)):
            times = [time.perf_counter()]
            for _ in range(4):
                work()
                member.group.sum_in_place(np.zeros(1))
                times.append(time.perf_counter())
            found.append(statistics.median(np.diff(times)[1:]))
    return found


def modelled_seconds(own: model.Round, ranks: int) -> float:
    """Here the ranks share the cores and the link."""
    working = own.computing + own.messages * model.SECONDS_A_MESSAGE
    return working * max(ranks / len(os.sched_getaffinity(0)), 1) + ranks * own.bytes / BYTES_A_SECOND


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="a local run folder with both models")
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8])
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.inside:
        link = f"ip link set lo up && tc qdisc add dev lo root tbf rate {8 * BYTES_A_SECOND} burst 256k latency 1s"
        again = [sys.executable, "-m", "benchmarks.throttled", "--inside", *sys.argv[1:]]
        sys.exit(subprocess.run(["unshare", "--net", "sh", "-c", f'{link} && exec "$@"', "sh", *again]).returncode)
    for ranks in given.ranks:
        with Cluster(ranks) as cluster:
            (real, *_), _ = Gang(cluster, ClusterSettings()).run(partial(real_seconds, Run.open(given.run)))
        owns = model.epoch_of(given.run, ranks)[0], model.sweep_of(given.run, ranks)
        for name, own, seconds in zip(("an epoch", "a sweep"), owns, real, strict=True):
            modelled = modelled_seconds(own, ranks)
            print(f"{ranks} ranks, {name}: {seconds:.3f} s, modelled {modelled:.3f} s: {seconds / modelled:.2f}")


if __name__ == "__main__":
    main()
