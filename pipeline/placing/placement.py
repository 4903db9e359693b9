"""Place the documents of a shard in a trained tree: the rows of `documents/*.parquet`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topictree.models.core.arrays import best_first
from topictree.models.tree.fitted import FittedModel, Placement
from topictree.models.tree.shape import Shape
from topictree.pipeline.run_folder.corpus import as_documents
from topictree.pipeline.settings.sections import DocumentSettings

_ROWS_AT_ONCE = 4096
_WEIGHTS_AT_ONCE = 4_000_000


def rows_at_once(columns: int) -> int:
    """How many documents to place together, when each has a dense row of that many nodes or labels."""
    return max(1, min(_ROWS_AT_ONCE, _WEIGHTS_AT_ONCE // columns))


@dataclass(frozen=True)
class Placer:
    model: FittedModel
    model_id: str
    shape: Shape
    labels: pa.Array
    kept_fields: list[str]
    settings: DocumentSettings

    def place(self, shard: pa.Table) -> tuple[pa.Table, NDArray[np.float64]]:
        """A row for each row of the shard, and how many of its tokens each topic explains."""
        step = rows_at_once(max(sum(map(len, self.shape.topics)), len(self.shape.ids), len(self.labels)))
        parts = [self._place_rows(shard[start : start + step]) for start in range(0, max(len(shard), 1), step)]
        return pa.concat_tables(rows for rows, _ in parts), np.sum([tokens for _, tokens in parts], axis=0)

    def _place_rows(self, rows: pa.Table) -> tuple[pa.Table, NDArray[np.float64]]:
        documents = as_documents(rows)
        known = documents.token_counts()
        unknown = rows["unknown_token_count"].to_numpy()
        has_words = known > 0
        placement = self.model.place(documents)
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
        return pa.table(columns), known.astype(np.float64) @ topic_weights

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
