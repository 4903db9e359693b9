"""The edit stage. It writes a model's tree and documents again, and replaces them all at once or not at all.

Memory follows one shard, the model and the sample for titles.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from topictree.errors import InputError
from topictree.models.core.text import counted
from topictree.models.tree.edits import Edit, Request
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.edits import EDITS, read_requests
from topictree.pipeline.run_folder.model import WEIGHTS, StoredModel
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.run_folder.summaries import replace_scores, scores_of
from topictree.pipeline.run_folder.tree import DESCRIPTIONS, NAMES, read_descriptions
from topictree.pipeline.run_folder.writing import working
from topictree.pipeline.stages.edit.editor import Editor
from topictree.pipeline.stages.edit.summary import EditSummary
from topictree.pipeline.storage.location import Location
from topictree.pipeline.storage.locks import lock
from topictree.pipeline.storage.manifests import MANIFEST

_TRIES_TO_EDIT = 60


def edit(run: Run, name: str, request: Request, cluster: Cluster, progress: Progress) -> EditSummary:
    with _editing(run, name, cluster, progress) as editor:
        editor.make(request)
        return _publish(editor, editor.edits[-1:], "Made")


def apply(run: Run, name: str, file: Location, cluster: Cluster, progress: Progress) -> EditSummary:
    """A file that starts with the edits already made adds only the rest, so applying it twice does no harm."""
    with _editing(run, name, cluster, progress) as editor:
        requests, made = read_requests(file, editor.model.manifest.model_id), list(editor.edits)
        first = len(made) if all(map(editor.is_made_by, made, requests)) else 0
        for number, request in enumerate(requests[first:], first + 1):
            try:
                editor.make(request)
            except InputError as error:
                raise InputError(
                    f"Nothing was changed, because of edit {number} of {file}. {error.cause}", error.cure
                ) from None
        return _publish(editor, editor.edits[len(made) :], "Made")


def undo(run: Run, name: str, count: int, cluster: Cluster, progress: Progress) -> EditSummary:
    with _editing(run, name, cluster, progress) as editor:
        if not 0 < count <= len(editor.edits):
            has = counted(len(editor.edits), "edit")
            raise InputError(f"{editor.model.folder} has {has}, so {count} cannot be undone.")
        return _publish(editor, [editor.undo() for _ in range(count)], "Undone")


@contextmanager
def _editing(run: Run, name: str, cluster: Cluster, progress: Progress) -> Iterator[Editor]:
    """An edit is brief, so another one is waited for."""
    if (run.folder / WEIGHTS).exists():
        raise InputError(f"{run.folder} holds a model alone, but an edit needs the run folder with its documents.")
    with lock(run.folder, run.settings.storage.claim_seconds, progress.note, _TRIES_TO_EDIT):
        staging = replace(run.staging(name), amends=True)
        model = StoredModel.open(run.folder, name)
        staging.own_files()
        staging.discard()
        try:
            with working(run, cluster, progress):
                yield Editor(run, model, staging, cluster, progress)
        finally:
            if not staging.is_being_published:
                staging.discard()


def _publish(editor: Editor, changed: list[Edit], verb: str) -> EditSummary:
    model, staging, edits = editor.model, editor.staging, editor.edits
    if changed:
        entries = {"edits": edits, "spent_ids": editor.spent_ids}
        staying = [name for name in staging.own_files() if name != EDITS]
        if any(edit.action != "name" for edit in changed):
            start, descriptions = editor.start(), read_descriptions(model.folder)
            entries |= editor.results().write(start, descriptions, editor.cluster, editor.progress, "Moving documents")
            staying = [name for name in staying if not name.startswith("splits/")]
            entries["files"] = sorted({*staying, *staging.draft.files()} - {MANIFEST, DESCRIPTIONS, NAMES})
        model.write_names_and_edits(editor.names, edits, staging.draft)
        model.write_manifest(staging.draft, **entries)
        staging.publish(staying=staying)
    after = StoredModel.open(editor.run.folder, staging.name)
    scores = scores_of(staging.run, staging.name, after.unnamed_tree())
    replace_scores(staging.run, staging.name, scores)
    return EditSummary.of(staging.name, verb, changed, editor.tree, after.tree())
