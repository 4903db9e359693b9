"""The stages' errors advise commands and flags. From Python, they advise methods and keywords."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from topictree.errors import TopicTreeError

_IN_PYTHON = {
    r"Prepare the corpus again with corpus\.label_field .*, or train with --model ntsntm": (
        "Give fit() the labels as y, or their field as label_field, or use NTSNTM, which needs none"
    ),
    r"run `topictree train [^`]*` first": "fit a model and save() it there",
    r"Run `topictree train [^`]*` first": "Check the path and the class, or fit such a model and save() it there",
    r"run `topictree train[^`]*` again": "fit the model again",
    r"Add --model (\w+) or --model (\w+)": r'Add model="\1" or model="\2"',
    r"Add --set ntsntm\.(\w+)=": r"Give NTSNTM \1=",
    r"Add --overwrite": "Add overwrite=True",
    r"(?<=eave out )--init-from": "init_from",
    r"(?<=folder for )--out": "`out`",
    r"(?<=raise )--workers": "`workers`",
    r"'(?:ntsntm|treelad)\.(\w+)' in the settings\. Did you mean corpus\.\1\?": r"'\1' for a model. Give it to fit().",
    r"'corpus\.(\w+)' in the settings\. Did you mean (?:ntsntm|treelad)\.\1\?": (
        r"'\1' for documents. It is a model's setting: give it to that model's class."
    ),
}


@contextmanager
def python_advice() -> Iterator[None]:
    try:
        yield
    except TopicTreeError as error:
        if len(error.args) == 1 and isinstance(message := error.args[0], str):
            for pattern, advice in _IN_PYTHON.items():
                message = re.sub(pattern, advice, message)
            error.args = (message,)
        raise
