import io
from types import SimpleNamespace

from rich.console import Console

from topictree.pipeline import progress


def test_after_a_checkpoint_the_rate_counts_only_new_work(monkeypatch):
    clock = iter([0.0, 50.0])
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(clock, 60.0)))
    log = io.StringIO()
    step = progress.Step("Training", "documents", None, Console(file=log))
    step.update(900, 1000)
    step.update(920, 1000)
    assert log.getvalue() == "Training: 92%, 2 documents/s, 0:00:40 left\n"
