"""nTSNTM's part in the train stage."""

from functools import partial

import numpy as np

from topictree.errors import Cure, InputError, Option, Setting
from topictree.models.core.rank import Rank
from topictree.models.ntsntm.schedule import planned_epochs
from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.tree.fitted import FittedModel, History
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.run_folder.corpus import Corpus
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.settings.sections import Settings
from topictree.pipeline.stages.train.trainer import Fit, Trainer

_INIT_FROM = Option("init_from")
_ARCHITECTURE = ("preset", "depth", "embedding_size", "hidden_size", "level_latent_size", "encoder", "links")


def _plan(corpus: Corpus, settings: Settings, cluster: Cluster, progress: Progress) -> Fit:
    return partial(_fit, corpus, settings)


def _plan_continuation(model: StoredModel, corpus: Corpus, settings: Settings) -> Fit | None:
    before, now = _settings_of(model), settings.ntsntm
    documents = corpus.manifest.split_sizes["train"]
    is_longer = planned_epochs(now, documents) > planned_epochs(before, documents)
    if is_longer and before.model_dump(exclude={"epochs"}) == now.model_dump(exclude={"epochs"}):
        return partial(_fit, corpus, settings, earlier=model, is_continuation=True)
    return None


def _plan_warm_start(model: StoredModel, corpus: Corpus, settings: Settings) -> Fit:
    before, now = _settings_of(model), settings.ntsntm
    for name in _ARCHITECTURE:
        if (old := getattr(before, name)) != getattr(now, name):
            raise InputError(
                f"{model.folder} has ntsntm.{name}={old}, but this run has {getattr(now, name)}.",
                Cure("Use {}, or leave out {}.", Setting(f"ntsntm.{name}", old), _INIT_FROM),
            )
    widths = model.arrays()["tree.widths"]
    if (widths > now.level_widths()).any():
        raise InputError(
            f"{model.folder} has levels of {widths[1:].tolist()} topics, more than ntsntm.max_widths allows.",
            Cure("Raise it, or leave out {}.", _INIT_FROM),
        )
    if set(model.words()).isdisjoint(corpus.vocabulary()["word"].to_pylist()):
        raise InputError(f"{model.folder} knows no word of {corpus.folder}.", Cure("Leave out {}.", _INIT_FROM))
    return partial(_fit, corpus, settings, earlier=model)


def _settings_of(model: StoredModel) -> NTSNTMSettings:
    stored = model.manifest.settings
    return NTSNTMSettings.model_validate({name: stored[name] for name in stored.keys() & NTSNTMSettings.model_fields})


def _fit(
    corpus: Corpus, settings: Settings, rank: Rank, earlier: StoredModel | None = None, is_continuation: bool = False
) -> tuple[FittedModel, History]:
    from topictree.models.ntsntm.fitted import FittedNTSNTM
    from topictree.models.ntsntm.training import Earlier, fit

    start = None
    if earlier is not None:
        model = FittedNTSNTM.from_arrays(earlier.arrays())
        if is_continuation:
            start = Earlier(model, history=earlier.history())
        else:
            old_ids = {word: index for index, word in enumerate(earlier.words())}
            start = Earlier(
                model, np.array([old_ids.get(word, -1) for word in corpus.vocabulary()["word"].to_pylist()])
            )
    return fit(rank, corpus.manifest.vocabulary_size, settings.ntsntm, settings.seed, start)


TRAINER = Trainer(
    title="nTSNTM",
    unit="documents",
    uses_gpu=True,
    plan=_plan,
    plan_continuation=_plan_continuation,
    plan_warm_start=_plan_warm_start,
)
