import shutil

import pytest

from tests.pipeline.planted_run import planted_run


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    return planted_run(tmp_path_factory.mktemp("trained"))


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained / "run", tmp_path / "run")
