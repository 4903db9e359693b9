from itertools import count

import pytest

from tests.pipeline.corpus.helpers import jsonl, run_prepare, write


@pytest.fixture
def prepared(cluster, tmp_path):
    """Prepare files, or a list of records, into a fresh run folder."""
    numbers = count()

    def run(*sources, **chosen):
        number = next(numbers)
        if isinstance(sources[0], list):
            sources = [write(tmp_path / f"input-{number}" / "docs.jsonl", jsonl(sources[0]))]
        return run_prepare(cluster, tmp_path / f"run-{number}", *sources, **chosen)

    return run
