import io

from rich.console import Console

from topictree.pipeline.cluster.progress import Progress, Step


def test_a_log_gets_occasional_lines_whose_rate_counts_only_work_since_the_checkpoint():
    now, log = 0, io.StringIO()
    step = Step("Training", "documents", None, Console(file=log, get_time=lambda: now))
    for now, done in {50: 900, 60: 920, 61: 922, 70: 940}.items():  # noqa: B007
        step.update(done, 1000)
    assert log.getvalue().splitlines() == [
        "Training: 92%, 2 documents/s, 0:00:40 left",
        "Training: 94%, 2 documents/s, 0:00:30 left",
    ]
    assert step.summary() == "Training: done in 70.0 s, 0.571 documents/s"


def test_a_terminal_gets_a_bar_with_the_title_as_text(monkeypatch, capsys):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with Progress().step("Reading [bold]", "bytes", 10) as step:
        step.advance(5)
    bar, _, summary = capsys.readouterr().err.rpartition("Reading [bold]: done in ")
    assert ("Reading [bold] " in bar, "━" in bar, summary.endswith(" bytes/s\n")) == (True, True, True)
