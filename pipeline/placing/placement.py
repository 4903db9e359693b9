"""Place the documents of a shard in a trained tree: the rows of `documents/*.parquet`."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.models.core.arrays import best_first
from topictree.models.tree.fitted import FittedModel, Placement
from topictree.models.tree.shape import Shape
from topictree.pipeline.placing.pooling import Pool
from topictree.pipeline.run_folder.corpus import PART, as_documents, document_starts
from topictree.pipeline.settings.sections import DocumentSettings

_ROWS_AT_ONCE = 4096
_WEIGHTS_AT_ONCE = 4_000_000


def rows_at_once(columns: int) -> int:
    """How many documents to place together, when each has a dense row of that many nodes or labels."""
    return max(1, min(_ROWS_AT_ONCE, _WEIGHTS_AT_ONCE // columns))


@dataclass(frozen=True)
class Placed:
    documents: pa.Table
    parts: pa.Table | None
    topic_tokens: NDArray[np.float64]
    """How many of their tokens each topic explains."""


@dataclass(frozen=True)
class Placer:
    model: FittedModel
    model_id: str
    shape: Shape
    labels: pa.Array
    kept_fields: list[str]
    settings: DocumentSettings

    def place(self, shard: pa.Table, has_parts: bool) -> Placed:
        """A row for each document of the shard and, if its rows are parts, for each of those."""
        step = rows_at_once(max(sum(map(len, self.shape.topics)), len(self.shape.ids), len(self.labels)))
        starts = document_starts(shard) if has_parts else np.arange(len(shard) + 1)
        bounds = [*starts[: max(len(starts) - 1, 1) : step], len(shard)]
        batches = (shard[start:end] for start, end in pairwise(bounds))
        done = [self._place_parts(rows, step) if has_parts else self._place_whole(rows) for rows in batches]
        return Placed(
            pa.concat_tables(one.documents for one in done),
            pa.concat_tables(one.parts for one in done) if has_parts else None,
            np.sum([one.topic_tokens for one in done], axis=0),
        )

    def _place_whole(self, rows: pa.Table) -> Placed:
        documents = as_documents(rows)
        unknown = rows["unknown_token_count"].to_numpy()
        return self._describe(rows, documents.token_counts(), unknown, self.model.place(documents))

    def _place_parts(self, rows: pa.Table, step: int) -> Placed:
        parts, starts = as_documents(rows), document_starts(rows)
        pool, known, unknown = Pool(parts, starts), parts.token_counts(), rows["unknown_token_count"].to_numpy()
        described = pa.concat_tables(
            self._describe(rows[some], known[some], unknown[some], placement).documents
            for some, placement in pool.place_parts(self.model, step)
        )
        known, unknown = (np.add.reduceat(tokens, starts[:-1]) for tokens in (known, unknown))
        placed = self._describe(rows.take(starts[:-1]), known, unknown, pool.documents())
        return replace(placed, parts=described.add_column(1, PART, rows[PART]))

    def _describe(
        self, rows: pa.Table, known: NDArray[np.int64], unknown: NDArray[np.int64], placement: Placement
    ) -> Placed:
        has_words = known > 0
        topic_weights = np.where(has_words[:, None], placement.weights, 0)
        weights, paths = self.shape.place(topic_weights)

        nodes, ranked = best_first(weights, int((weights >= self.settings.min_weight).sum(axis=1).max(initial=0)) or 1)
        kept = (ranked >= self.settings.min_weight) & (ranked > 0)
        kept[:, 0] = has_words
        paths = [path if ok else [] for path, ok in zip(paths, has_words, strict=True)]
        columns = {
            "id": rows["id"],
            "model_id": pa.repeat(self.model_id, len(rows)),
            "status": pa.array(np.where(has_words, "ok", "empty"), pa.string()),
            "token_count": known + unknown,
            "unknown_token_count": unknown,
            "node_ids": _lists(kept, np.array(self.shape.ids, np.int32)[nodes[kept]]),
            "weights": _lists(kept, ranked[kept]),
            "path": pa.array(paths, pa.list_(pa.int32())),
            **self._label_columns(placement, has_words),
            "split": rows["split"],
            **{name: rows[name] for name in self.kept_fields},
        }
        return Placed(pa.table(columns), None, known.astype(np.float64) @ topic_weights)

    def _label_columns(self, placement: Placement, has_words: NDArray[np.bool_]) -> dict[str, pa.Array]:
        if placement.label_scores is None:
            return {}
        most_predicted = (placement.label_scores > placement.label_threshold).sum(axis=1).max(initial=0)
        label_ids, scores = best_first(placement.label_scores, max(self.settings.max_labels, int(most_predicted)))
        listed = has_words[:, None] & (np.arange(scores.shape[1]) < self.settings.max_labels)
        predicted = has_words[:, None] & (scores > placement.label_threshold)
        return {
            "labels": _lists(listed, self.labels.take(label_ids[listed])),
            "label_scores": _lists(listed, scores[listed]),
            "predicted_labels": _lists(predicted, self.labels.take(label_ids[predicted])),
        }


def _lists(kept: NDArray[np.bool_], values: pa.Array | NDArray[np.generic]) -> pa.Array:
    """`values` cut into a list for each row of `kept`."""
    return pa.ListArray.from_arrays(np.r_[0, kept.sum(axis=1).cumsum()].astype(np.int32), values)
