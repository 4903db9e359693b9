"""Small trainings that last for many checkpoints, and ways to strike at them once they are under way."""

import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from tests.pipeline.forked import forked
from tests.pipeline.runs import read_json
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.train.train import train

SMALL = [
    *("ntsntm.epochs=60", "ntsntm.batch_size=64", "ntsntm.max_widths=[2, 5]", "ntsntm.embedding_size=6"),
    *("treelad.sweeps=60", "treelad.classifier_passes=3"),
]
OFTEN = "cluster.checkpoint_seconds=0"
both_models = pytest.mark.parametrize("model", ["ntsntm", "treelad"])


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return found


class Notes(Progress):
    def __init__(self):
        super().__init__(quiet=True)
        self.text = ""

    def note(self, message):
        self.text += f"{message}\n"


@dataclass
class Training:
    """One model in a run folder that has its corpus."""

    folder: Path
    model: str

    @classmethod
    def on_copy_of(cls, prepared, folder, model):
        return cls(shutil.copytree(prepared, folder), model)

    def __post_init__(self):
        self.notes = Notes()

    def run(self, cluster, *overrides):
        return train(Run.open(str(self.folder), overrides=overrides), self.model, cluster, self.notes)

    @contextmanager
    def under_way(self, cluster, *overrides):
        """Yields its future once there is a checkpoint."""
        with ThreadPoolExecutor(1) as thread:
            future = thread.submit(self.run, cluster, OFTEN, *overrides)
            wait_for(lambda: self.checkpoints() or future.done())
            assert not future.done(), future.result()
            yield future

    def checkpoints(self):
        """Those that are complete, oldest first."""
        with suppress(FileNotFoundError):  # one has just been deleted
            return sorted(file.parent for file in self.folder.glob(".work-*/checkpoints/*/*/manifest.json"))
        return []

    def manifest(self):
        return read_json(self.folder / self.model / "manifest.json")

    def leftovers(self):
        return [path.name for path in self.folder.rglob(".*")]


def processes_of(cluster):
    """The workers' process ids, in order of rank."""
    return dict(sorted(cluster.client.run(os.getpid).items()))


def running_ranks(cluster):
    def count():
        import threading

        return sum(thread.name == "topictree-watch" for thread in threading.enumerate())

    return sum(cluster.client.run(count).values())


@contextmanager
def frozen(*processes):
    for process in processes:
        os.kill(process, signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGCONT)


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(process).status() == psutil.STATUS_ZOMBIE
    return True


@contextmanager
def started(*command, **keywords):
    """A Python process that does not outlive the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, *map(str, command)], **pipes | keywords) as process:
        try:
            yield process
        finally:
            process.kill()


def worker_of(address, **keywords):
    """The process of one with no nanny, so that nothing replaces it. It may not have joined yet.

    With keywords for `Popen`, it is a new interpreter.
    """
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    flags = ["--no-nanny", "--nthreads=1", "--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    command = ["-m", "distributed.cli.dask_worker", address, *flags]
    return started(*command, **quiet | keywords) if keywords else forked(*command)


@contextmanager
def extra_worker(cluster, **keywords):
    with worker_of(cluster.client.scheduler.address, **keywords) as worker:
        yield worker
    wait_for(lambda: all(about["nanny"] for about in cluster.client.scheduler_info(-1)["workers"].values()))
