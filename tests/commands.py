"""The command line within the test's own process, for tests that need no cluster: starting one takes far longer."""

import io
from contextlib import redirect_stdout
from unittest.mock import patch

import pytest

from topictree.cli import app
from topictree.errors import InputError
from topictree.pipeline.cluster.cluster import InProcess


def command(*arguments):
    """Returns what it prints as its result."""
    with patch("topictree.pipeline.cluster.cluster.Cluster", InProcess), redirect_stdout(io.StringIO()) as printed:
        assert not app(list(map(str, arguments)), standalone_mode=False)
    return printed.getvalue()


def refusal(*arguments):
    """The message with which it exits with 2."""
    with pytest.raises(InputError) as raised:
        command(*arguments)
    return str(raised.value)
