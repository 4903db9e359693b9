"""nTSNTM's part in the train stage."""

from functools import partial
from typing import Any

from numpy.typing import NDArray

from topictree.models.fitted import FittedModel, History
from topictree.models.rank import Rank
from topictree.pipeline.cluster import Cluster
from topictree.pipeline.corpus.stored import Corpus
from topictree.pipeline.progress import Progress
from topictree.pipeline.settings import Settings
from topictree.pipeline.training.trainer import Fit, Trainer


def _plan(corpus: Corpus, settings: Settings, cluster: Cluster, progress: Progress) -> Fit:
    return partial(_fit, corpus, settings)


def _fit(corpus: Corpus, settings: Settings, rank: Rank) -> tuple[FittedModel, History]:
    from topictree.models.ntsntm.training import fit

    return fit(rank, corpus.manifest.vocabulary_size, settings.ntsntm, settings.seed)


def _load(arrays: dict[str, NDArray[Any]]) -> FittedModel:
    from topictree.models.ntsntm.fitted import FittedNTSNTM

    return FittedNTSNTM.from_arrays(arrays)


TRAINER = Trainer(title="nTSNTM", unit="documents", uses_gpu=True, plan=_plan, load=_load)
