"""Failures that are explained in a sentence instead of a traceback."""


class TopicTreeError(Exception):
    """A failure whose message names the cause and the way out. The command line exits with 1."""


class InputError(TopicTreeError, ValueError):
    """Bad input or settings. The command line exits with 2."""
