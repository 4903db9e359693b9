"""Copy a trained model into another run folder, where it replaces any model of its kind."""

from topictree.errors import InputError
from topictree.pipeline.evaluation.stored import drop_stale_metrics, read_metrics, write_metrics
from topictree.pipeline.node_names import NAMES, set_names_aside
from topictree.pipeline.progress import Progress
from topictree.pipeline.run import Run
from topictree.pipeline.storage import Location
from topictree.pipeline.training.stored import MODEL_NAMES, StoredModel, make_way_for
from topictree.pipeline.writing import writing


def copy_model(source: Run, model: StoredModel, target: Run, with_documents: bool) -> None:
    """`with_documents` adds its placed documents, and its corpus if that lies in the same run folder."""
    if model.folder not in (target.folder, target.folder / model.manifest.model):
        with writing(target, Progress(quiet=True)):
            _copy(source, model, target, with_documents)


def _copy(source: Run, model: StoredModel, target: Run, with_documents: bool) -> None:
    name, model_id = model.manifest.model, model.manifest.model_id
    model.verify()
    for other in (StoredModel.find(target.folder, kind) for kind in MODEL_NAMES if kind != name):
        if other and other.manifest.corpus_fingerprint != model.manifest.corpus_fingerprint:
            raise InputError(f"{other.folder} comes from other documents or corpus settings. Save to another folder.")
    if with_documents and model.manifest.corpus_run is None and model.find_corpus(source):
        _replace(source.folder / "corpus", target, "corpus", "")
    make_way_for(model_id, target.folder, name)
    ours, theirs = model.folder / NAMES, target.folder / name / NAMES
    if ours.exists() and theirs.exists() and ours.read_bytes() != theirs.read_bytes():
        set_names_aside(target.folder / name)
    _replace(model.folder, target, name, "" if with_documents else "documents/")
    drop_stale_metrics(target.folder, name, model_id)
    if scores := read_metrics(source.folder).get(name):
        write_metrics(target.folder, read_metrics(target.folder) | {name: scores})
    target.save_settings()


def _replace(folder: Location, target: Run, name: str, left_out: str) -> None:
    staging = target.staging(name)
    staging.discard()
    for file in folder.files():
        if not (left_out and file.startswith(left_out)):
            (staging.draft / file).write_bytes((folder / file).read_bytes())
    staging.publish()
    if left_out:
        (staging.result / left_out).remove()  # an earlier model's
