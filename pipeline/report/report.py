"""The report stage. It reads whatever the run folder holds, and writes report.html.

Memory follows one shard and the model.
"""

from dataclasses import dataclass

from topictree.models.text import printable
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.progress import Progress
from topictree.pipeline.report.content import model_content
from topictree.pipeline.report.page import is_made_from, render
from topictree.pipeline.report.survey import Survey
from topictree.pipeline.report_file import REPORT, earlier_report
from topictree.pipeline.run import Run
from topictree.pipeline.writing import working, writing


@dataclass(frozen=True)
class ReportSummary:
    path: str
    missing: list[str]
    """What the report had to leave out, and why."""
    skipped: bool

    def as_text(self) -> str:
        lines = [*(f"Note: {note}" for note in self.missing), f"Report: {self.path}"]
        return "\n".join(map(printable, lines))


def report(run: Run, cluster: Cluster, progress: Progress) -> ReportSummary:
    with writing(run, progress):
        return _report(run, cluster, progress)


def _report(run: Run, cluster: Cluster, progress: Progress) -> ReportSummary:
    survey, file = Survey.of(run), run.folder / REPORT
    inputs, skipped = survey.fingerprint(), _is_written(run, survey)
    notes = {model.stored.manifest.model: model.missing for model in survey.models}
    if not skipped:
        with working(run, cluster, progress):
            models = [model_content(model, run.settings.report, cluster, progress) for model in survey.models]
        if any(model["missing"] != notes[model["name"]] for model in models):
            inputs = ""  # workers met damage that the survey cannot see repaired, so this page is never up to date
        notes = {model["name"]: model["missing"] for model in models}
        title = run.settings.report.title or str(run.folder).rpartition("/")[2]
        for model in models:
            model |= survey.without_folders({key: model[key] for key in ("missing", "metrics")})
        shared = {
            "corpora": survey.corpora,
            "settings": survey.settings,
            "missing": survey.without_folders(survey.missing),
        }
        file.write_bytes(render({"title": title, "models": models, **shared}, inputs))
    run.save_settings("report")
    missing = [f"{name}: {note}" for name, own in notes.items() for note in own]
    return ReportSummary(str(file), survey.missing + missing, skipped)


def is_reported(run: Run) -> bool:
    return _is_written(run, Survey.of(run))


def _is_written(run: Run, survey: Survey) -> bool:
    return is_made_from(earlier_report(run.folder / REPORT), survey.fingerprint())
