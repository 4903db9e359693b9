"""Imported only by the process that local workers are forked from, so that they need not each import all this.

Importing torch is safe, but nothing here may ask it about GPUs: a process that has touched CUDA cannot be forked.
"""

import atexit
import gc
import os
import shutil
import signal
from contextlib import suppress
from importlib import import_module

signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole process group, and the client stops them
# This process ends after the client and all its workers, however they end, and so it tidies up after them.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
atexit.register(shutil.rmtree, os.environ.pop("TOPICTREE_SCRATCH", ""), ignore_errors=True)
gc.disable()  # imports make little garbage, and looking for it takes a fifth of their time
for module in ("distributed", "pandas", "pyarrow.compute", "pyarrow.parquet", "topictree.pipeline.run_folder.run"):
    import_module(module)
for module in os.environ.pop("TOPICTREE_MODULES", "").split():
    with suppress(Exception):  # the task that needs it will say what is wrong
        import_module(module)
gc.freeze()
gc.enable()
