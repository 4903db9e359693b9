import os
import pty
import subprocess
import sys
from contextlib import suppress

from tests.commands import command
from tests.pipeline.planted_run import planted_records
from tests.pipeline.stages.report.helpers import enlarge
from topictree import Tree, TreeLAD


def in_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen([sys.executable, "-m", "topictree", *arguments], stdout=theirs, stderr=theirs):
        os.close(theirs)
        printed = b""
        with open(ours, "rb", buffering=0) as screen, suppress(OSError):  # as Linux ends a terminal's output
            while more := screen.read(4096):
                printed += more
    return printed.decode()


def test_a_terminal_gets_the_top_of_a_large_tree_and_a_pipe_all_of_it(tmp_path):
    TreeLAD(sweeps=1, out=tmp_path).fit(planted_records(30), tokenizer="whitespace")
    enlarge(tmp_path, 300, top=30)
    tree, screen = Tree.load(tmp_path), in_a_terminal("show", tmp_path)
    assert screen.count("── [") == repr(tree).count("── [") == 30
    assert "--depth" in screen
    for whole in (command("show", tmp_path), in_a_terminal("show", tmp_path, "--depth=2"), str(tree)):
        assert whole.count("── [") == 299
