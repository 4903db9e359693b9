"""The documents stage. It only reads the run, a file at a time. A ranking also holds a number for each document."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from topictree.errors import Cure, InputError, Option
from topictree.models.tree.tree import TopicTree
from topictree.pipeline.cluster.cluster import Cluster
from topictree.pipeline.cluster.progress import Progress
from topictree.pipeline.placing.placed import placed_files
from topictree.pipeline.placing.table import categorised
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.documents.rankings import Scores, likeness_to, typicality
from topictree.pipeline.storage.location import Location

_NEAREST = 100
_ROWS_SORTED_AT_ONCE = 100_000


@dataclass(frozen=True)
class Query:
    node: int | str | None = None
    like: str | None = None
    """A document's id."""
    limit: int | None = None


def document_tables(
    run: Run, model: StoredModel, query: Query, cluster: Cluster, progress: Progress
) -> Iterator[pa.Table]:
    tree, files = model.tree(), placed_files(model)
    if query.limit is not None and query.limit < 1:
        raise InputError(f"The limit cannot be {query.limit}.", Cure("Give {} a number from 1.", Option("limit")))
    if query.node is None and query.like is None:
        left = query.limit or np.iinfo(np.int64).max
        for file in files:
            if left > 0:
                yield categorised(rows := file.read_table()[:left], tree)
                left -= len(rows)
    else:
        with cluster.serving(run.settings.cluster, progress.note):
            cluster.require_visible(model.folder)
            name, scores = _scores(run, model, tree, query, cluster)
        yield from _ranked(files, scores, query.limit or (None if query.like is None else _NEAREST), name, tree)
    model.require_current()  # or the rows might be of two trees


def _scores(run: Run, model: StoredModel, tree: TopicTree, query: Query, cluster: Cluster) -> tuple[str, list[Scores]]:
    """For each file. A document that is left out has NaN."""
    branch = tree.shape.branch(0 if query.node is None else tree.find(query.node).id)
    typical = cluster.gather(partial(typicality, branch), placed_files(model))
    if query.like is None:
        return "typicality", typical
    alike = likeness_to(query.like, model, model.find_corpus(run), cluster)
    return "similarity", [np.where(np.isnan(within), np.nan, own) for own, within in zip(alike, typical, strict=True)]


def _ranked(
    files: list[Location], scores: list[Scores], limit: int | None, name: str, tree: TopicTree
) -> Iterator[pa.Table]:
    """Rows are dealt by their ranks into temporary files, each of which is then sorted."""
    together = np.concatenate(scores)
    count, ranks = min(int((~np.isnan(together)).sum()), limit or len(together)), np.empty(len(together), np.int64)
    ranks[np.argsort(-together, kind="stable")] = np.arange(len(together))
    by_file = np.split(ranks, np.cumsum(list(map(len, scores)))[:-1])
    yield categorised(files[0].read_table()[:0], tree, {name: scores[0][:0]})
    with tempfile.TemporaryDirectory(prefix="topictree-") as folder:
        for number, (file, own, score) in enumerate(zip(files, by_file, scores, strict=True)):
            if len(rows := np.flatnonzero(own < count)):
                table = categorised(file.read_table().take(rows), tree, {name: score[rows]})
                table, piles = table.add_column(0, "", [own[rows]]), own[rows] // _ROWS_SORTED_AT_ONCE
                for pile in np.unique(piles):
                    Location(str(Path(folder, str(pile), str(number)))).write_table(table.filter(piles == pile))
        for pile in range(-(-count // _ROWS_SORTED_AT_ONCE)):
            place = Location(str(Path(folder, str(pile))))
            table = pa.concat_tables((place / piece).read_table() for piece in place.files())
            yield table.take(np.argsort(table.column(0).to_numpy())).remove_column(0)
