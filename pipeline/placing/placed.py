"""A model's stored documents, read a file at a time on workers, and each node's most typical ones."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.errors import Cure, InputError
from topictree.models.core.arrays import best_first
from topictree.models.tree.shape import Shape
from topictree.pipeline.cluster.cluster import Cluster, sum_over
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.placing.columns import ends_of, known_tokens, node_weights
from topictree.pipeline.run_folder.corpus import PART, Corpus, Shard, document_starts
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.storage.location import Location

SCHEMA = pa.schema(
    {"node_id": pa.int32(), "id": pa.string(), "weight": pa.float32(), "excerpt": pa.string(), "title": pa.string()}
)

SCORED = ["token_count", "unknown_token_count", "node_ids", "weights"]
_MOST_FILES_WITHOUT_A_CLUSTER = 32
_TITLE_FIELDS = ("title", "headline", "subject", "name")
_PRIOR_TOKENS = 20
"""Documents rank as if each had this many more words about something else, so three words cannot be a perfect fit."""
_SHARED_PHRASES_OF_A_VARIANT = 0.5
_VARIANTS_PASSED_FOR_EACH_PLACE = 8


def placed_files(model: StoredModel, kind: str = "documents") -> list[Location]:
    """Each has the name, and the documents or else the `parts`, of one of the corpus's shards."""
    files = [model.folder / file for file in model.manifest.files if file.startswith(f"{kind}/")]
    if not files or any(file.startswith(f"{kind}/") for file in model.missing_files()):
        raise InputError(f"{model.folder} lacks its {kind}.", Cure("Copy them too, or run {} again.", model.training))
    return files


def needs_cluster(models: Sequence[StoredModel]) -> bool:
    """Whether a pass over their documents would take longer than starting one."""
    files = sum(name.startswith("documents/") for model in models for name in model.manifest.files)
    return files > _MOST_FILES_WITHOUT_A_CLUSTER


def titles_in(placed: pa.Table) -> pa.Array:
    """From the first kept field of text that is named as titles are. Empty for a document without one."""
    names = (name for wanted in _TITLE_FIELDS for name in placed.column_names if name.lower() == wanted)
    name = next((name for name in names if pa.types.is_string(placed[name].type)), None)
    return placed[name].combine_chunks().fill_null("") if name else pa.repeat("", len(placed))


class _Candidate(NamedTuple):
    score: float
    id: str
    weight: float
    tokens: int
    excerpt: str | None
    title: str

    @property
    def text_key(self) -> tuple[int, str | float]:
        """Equal for repeats of one text, which also get equal weights."""
        return self.tokens, self.excerpt or round(self.weight, 6)


_Shortlists = dict[int, list[_Candidate]]


def typical_documents(
    model: StoredModel,
    corpus: Corpus | None,
    cluster: Cluster,
    progress: Progress,
    count: int,
    outside: Shape | None = None,
) -> pa.Table:
    """Up to `count` rows for each node, by node and then best first.

    `weight` is the node's own weight in the document. `excerpt` is null without the model's own corpus. For a
    document in parts, it is that of the part which shows the node best. With the tree's shape as `outside`, only
    documents count whose paths do not pass through the node.
    """
    if corpus is not None and corpus.manifest.fingerprint != model.manifest.corpus_fingerprint:
        corpus = None
    shards = {shard.name: shard for shard in corpus.manifest.shards} if corpus else {}
    files = placed_files(model)
    parts = placed_files(model, "parts") if corpus and corpus.has_parts else [None] * len(files)
    work = [(file, own, shards.get(file.url.rpartition("/")[2])) for file, own in zip(files, parts, strict=True)]
    search, merge = partial(_search_shard, corpus and corpus.for_tasks(), count, outside), partial(_merge, count)
    best = sum_over(search, work, cluster, progress, "Finding typical documents", merge, "shards", lambda _: 1)
    rows = [{"node_id": node, **found._asdict()} for node in sorted(best) for found in best[node]]
    return pa.Table.from_pylist(rows, SCHEMA)


def _search_shard(
    corpus: Corpus | None, count: int, outside: Shape | None, work: tuple[Location, Location | None, Shard | None]
) -> _Shortlists:
    file, parts, shard = work
    placed = file.read_table()
    titles = titles_in(placed)
    ids, tokens = placed["id"].to_pylist(), known_tokens(placed)
    excerpts = corpus.read_shard(shard, ["excerpt"])["excerpt"].to_pylist() if corpus and shard else [None] * len(ids)
    best_part = _best_parts(parts.read_table([PART, *SCORED])) if parts else lambda row, _: row

    rows, nodes, weights, scores = scored(placed)
    if outside:
        is_outside = (outside.ancestors[ends_of(placed)[rows]] != nodes[:, None]).all(axis=1)
        rows, nodes, weights, scores = rows[is_outside], nodes[is_outside], weights[is_outside], scores[is_outside]

    def candidate(at: int) -> _Candidate:
        row = rows[at]
        excerpt = excerpts[best_part(row, nodes[at])]
        return _Candidate(
            float(scores[at]), ids[row], float(weights[at]), int(tokens[row]), excerpt, titles[row].as_py()
        )

    by_node = np.argsort(nodes.astype(np.min_scalar_type(nodes.max(initial=0))), kind="stable")  # narrow sorts by radix
    shortlists = {}
    for entries in np.split(by_node, np.flatnonzero(np.diff(nodes[by_node])) + 1) if len(nodes) else []:
        ranked = map(candidate, entries[best_first(scores[None, entries], len(entries))[0][0]])
        shortlists[int(nodes[entries[0]])] = _shortlist(ranked, count)
    return shortlists


def scored(placed: pa.Table) -> tuple[NDArray[np.int64], NDArray[np.int32], NDArray[np.float32], NDArray[np.float32]]:
    """`node_weights`, and how well each entry's row shows its node."""
    (rows, nodes, weights), tokens = node_weights(placed), known_tokens(placed)
    return rows, nodes, weights, weights * (tokens / (tokens + _PRIOR_TOKENS)).astype(np.float32)[rows]


def _best_parts(parts: pa.Table) -> Callable[[int, int], int]:
    """From a document's row and a node to the row of its part that shows that node best."""
    (rows, nodes, _, scores), starts = scored(parts), document_starts(parts)
    entries = np.searchsorted(rows, starts)

    def best(document: int, node: int) -> int:
        own = slice(entries[document], entries[document + 1])
        return int(rows[own][np.argmax(scores[own] * (nodes[own] == node))])

    return best


def _merge(count: int, parts: list[_Shortlists]) -> _Shortlists:
    pooled: _Shortlists = defaultdict(list)
    for part in parts:
        for node, candidates in part.items():
            pooled[node] += candidates
    return {node: _shortlist(sorted(pool, key=lambda found: -found.score), count) for node, pool in pooled.items()}


def _shortlist(ranked: Iterable[_Candidate], count: int) -> list[_Candidate]:
    """Repeats of a better text are dropped. Its variants, such as a reissue, only fill places that stay empty."""
    distinct: list[_Candidate] = []
    variants: list[_Candidate] = []
    seen = set()
    for candidate in ranked:
        if len(distinct) >= count or len(variants) >= _VARIANTS_PASSED_FOR_EACH_PLACE * count:
            break
        if candidate.text_key not in seen:
            seen.add(candidate.text_key)
            is_variant = any(_are_alike(candidate.excerpt, better.excerpt) for better in distinct)
            (variants if is_variant else distinct).append(candidate)
    return (distinct + variants)[:count]


def _are_alike(one: str | None, other: str | None) -> bool:
    first, second = _phrases(one or ""), _phrases(other or "")
    return len(first & second) > _SHARED_PHRASES_OF_A_VARIANT * min(len(first), len(second))


@lru_cache(maxsize=256)
def _phrases(text: str) -> frozenset[tuple[str, str]]:
    return frozenset(pairwise(re.findall(r"\w+", text.casefold())))
