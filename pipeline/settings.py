"""Every setting. Each stage defines its own section; this is where they meet."""

from typing import Any

from pydantic import Field

from topictree.models.ntsntm.settings import NTSNTMSettings
from topictree.models.settings import Section
from topictree.models.treelad.settings import TreeLADSettings
from topictree.pipeline.corpus.settings import CorpusSettings
from topictree.pipeline.evaluation.settings import EvaluateSettings
from topictree.pipeline.report.settings import ReportSettings


class DocumentSettings(Section):
    min_weight: float = Field(0.001, ge=0, lt=1)
    """A document's lighter nodes are left out of its row; its heaviest always stays."""
    max_labels: int = Field(50, ge=1)
    """How many of TREE-LAD's ranked labels a row holds."""


class ClusterSettings(Section):
    timeout: float = Field(600, gt=0)
    """Seconds that a training rank waits for the others before the job fails."""
    use_gpus: bool = True
    """Train nTSNTM on the workers' GPUs if they have any."""
    cache_mb: int = Field(512, ge=0)
    """Memory in which each worker keeps documents and sampler state. The rest goes to its local disk."""


class StorageSettings(Section):
    options: dict[str, Any] = Field(default_factory=dict, repr=False)
    """fsspec's storage options, such as `endpoint_url` and `secret`. Those under `s3` are for that protocol alone."""


class Settings(Section):
    seed: int = Field(0, ge=0, lt=2**32)
    """Seeds training. The corpus and its splits do not depend on it."""
    corpus: CorpusSettings = Field(default_factory=CorpusSettings)
    ntsntm: NTSNTMSettings = Field(default_factory=NTSNTMSettings)
    treelad: TreeLADSettings = Field(default_factory=TreeLADSettings)
    documents: DocumentSettings = Field(default_factory=DocumentSettings)
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)
    report: ReportSettings = Field(default_factory=ReportSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    storage: StorageSettings = Field(default_factory=StorageSettings)


NEVER_STORED = {"cluster", "storage"}
"""These sections describe where a command ran, not what it made, and may hold credentials."""
