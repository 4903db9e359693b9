"""Programs in processes of their own, forked from the workers' template, which has done their seconds of imports.

They skip Python's exit handlers, so a test of how a command itself ends needs a new interpreter.
"""

import multiprocessing
import os
import runpy
import sys
from contextlib import contextmanager
from pathlib import Path
from tempfile import NamedTemporaryFile

from topictree.pipeline.cluster.forking import start_worker_template


class Forked:
    """As much of `Popen` as the tests use."""

    def __init__(self, process, errors):
        self._process, self._errors = process, errors
        self.pid, self.kill = process.pid, process.kill

    def send_signal(self, number):
        os.kill(self.pid, number)

    def communicate(self):
        self._process.join()
        self.returncode = self._process.exitcode
        return None, Path(self._errors).read_text()


@contextmanager
def forked(*command):
    """As `python -m` or `python -c`. The process does not outlive the block."""
    with NamedTemporaryFile() as errors:
        context = multiprocessing.get_context(start_worker_template())
        process = context.Process(target=_run, args=[errors.name, *map(str, command)])
        process.start()
        try:
            yield Forked(process, errors.name)
        finally:
            process.kill()
            process.join()


def _run(errors, flag, program, *arguments):
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    os.dup2(os.open(errors, os.O_WRONLY), 2)
    sys.argv = [program, *arguments]
    runpy.run_module(program, run_name="__main__") if flag == "-m" else exec(program, {})
