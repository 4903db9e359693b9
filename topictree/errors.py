"""Failures that are explained in a sentence instead of a traceback."""


class TopicTreeError(Exception):
    """A failure whose message names the cause and the way out. The command line exits with 1."""


class InputError(TopicTreeError, ValueError):
    """Bad input or settings. The command line exits with 2."""


class NotFittedError(InputError, AttributeError):
    """A model was used before `fit` or `load`. As in scikit-learn, `hasattr(model, "tree_")` is then false."""
