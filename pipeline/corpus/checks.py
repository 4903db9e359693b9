"""What can only be judged once every record has been read."""

from topictree.errors import InputError
from topictree.pipeline.corpus.reading.conditions import Condition
from topictree.pipeline.corpus.reading.fields import listed
from topictree.pipeline.corpus.reading.records import Findings
from topictree.pipeline.corpus.settings import CorpusSettings, ReadingSettings
from topictree.pipeline.corpus.tokenising import PartResult


def require_usable(read: PartResult, settings: CorpusSettings) -> None:
    """Enough to train on."""
    good = require_readable(read, settings)
    if not good:
        raise InputError("The sources hold no documents. Check their paths, and corpus.format.")
    if unmet := unmet_settings(read.findings, settings):
        raise InputError(unmet[0])
    if not read.blocks:
        raise InputError(f"None of the {good:,} records meets corpus.filter. Check its conditions.")


def require_readable(read: PartResult, settings: CorpusSettings) -> int:
    """Returns how many records are sound."""
    good = sum(read.documents_by_claim) + read.findings.filtered + read.outside_sample
    first = read.first_rejection
    if first and (not good or read.rejected > settings.max_rejected_share * (good + read.rejected)):
        raise InputError(
            f"{read.rejected:,} of {good + read.rejected:,} records are broken, more than corpus.max_rejected_share "
            f"({settings.max_rejected_share:g}) allows. The first: {first}."
        )
    return good


def unmet_settings(findings: Findings, settings: CorpusSettings) -> list[str]:
    """A field that the user named and no record has is a slip, which would otherwise pass in silence."""
    problems = [
        f"No file matches {pattern!r} in corpus.per_source. Correct or remove the pattern."
        for pattern in settings.per_source
        if pattern not in findings.patterns
    ]
    for name, field in dict.fromkeys(pair for reading in settings.all_readings for pair in _named_fields(reading)):
        if field not in findings.fields:
            problems.append(
                f"No record has the field {field!r} that corpus.{name} names. "
                f"The first record's fields are: {listed(findings.other_fields)}."
            )
    return problems


def _named_fields(reading: ReadingSettings) -> list[tuple[str, str]]:
    named = [("text_field", field) for field in reading.text_fields if len(reading.text_fields) > 1]
    for name in ("id_field", "label_field", "split_field"):
        if (field := getattr(reading, name)) not in (None, ReadingSettings.model_fields[name].default):
            named.append((name, field))
    named += [("keep_fields", field) for field in reading.kept_columns.values()]
    return named + [("filter", Condition.parse(text).field) for text in reading.filter]
