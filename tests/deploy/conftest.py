import sys
from importlib import import_module

import pytest

from tests.hosts import Network
from tests.tools import TOOLS, unavailable


@pytest.fixture(scope="session")
def tool():
    """Imports a package from .tools/python, without letting that folder shadow the project's own packages."""

    def load(name):
        sys.path.append(str(TOOLS / "python"))
        try:
            return import_module(name)
        except ModuleNotFoundError:
            return unavailable("DEPLOY", f"{name} is not installed. Run .ci/install-deploy-tools.")
        finally:
            sys.path.pop()

    return load


@pytest.fixture
def network(tmp_path):
    with Network(tmp_path) as made:
        yield made
