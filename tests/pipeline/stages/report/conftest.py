import shutil

import pytest

from tests.pipeline.runs import QUICK, QUIET, write_jsonl
from tests.pipeline.stages.report.helpers import records
from topictree.pipeline.job import run_job
from topictree.pipeline.run_folder.run import Run


@pytest.fixture(scope="session")
def reported(tmp_path_factory, cluster):
    folder = tmp_path_factory.mktemp("report")
    settings = [*QUICK, "corpus.tokenizer=whitespace", "corpus.keep_fields=[year, desk, tags, serial]"]
    sources = [write_jsonl(folder / "docs.jsonl", records())]
    run_job(Run.open(str(folder / "run"), overrides=settings), sources, cluster, QUIET)
    return folder / "run"


@pytest.fixture
def copy(reported, tmp_path):
    return shutil.copytree(reported, tmp_path / "run")
