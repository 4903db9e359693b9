import platform
import subprocess
import sys

import pytest

FREE_AND_RELEASE = """
import numpy, psutil
from topictree.pipeline.stages.train.feed import release_freed_memory

arrays = [numpy.ones(8000) for _ in range(3200)]
pins = arrays[::100]  # the heap cannot shrink past them
del arrays
before = psutil.Process().memory_info().rss
release_freed_memory()
print((before - psutil.Process().memory_info().rss) >> 20)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="other allocators keep less")
def test_memory_freed_between_living_arrays_goes_back_to_the_system():
    assert int(subprocess.check_output([sys.executable, "-c", FREE_AND_RELEASE])) > 150
