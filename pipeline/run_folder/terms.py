"""A corpus's terms.parquet: the words and phrases of a sample of its texts, as they were written."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.sparse import csr_array

from topictree.models.tree.terms import Terms
from topictree.pipeline.storage.location import parquet_bytes, parse_parquet

TERMS = "terms.parquet"

Keys = NDArray[np.uint64]
"""For each text of the sample, a hash by which its row in the shards is found."""


def as_file(terms: Terms, keys: Keys) -> bytes:
    by_term = terms.uses.tocsc()
    texts = pa.ListArray.from_arrays(by_term.indptr.astype(np.int32), keys[by_term.indices])
    spellings, stems = (pa.array(own, pa.string()) for own in (terms.spellings, terms.stems))
    table = pa.table({"spelling": spellings, "stems": stems, "worth": terms.worth, "texts": texts})
    return parquet_bytes(table, ["texts.list.element"])


def from_file(content: bytes) -> tuple[Terms, Keys]:
    table = parse_parquet(content)
    texts = table["texts"].combine_chunks()
    numbered = texts.flatten().dictionary_encode()
    cells = np.ones(len(numbered), np.float32), numbered.indices.to_numpy(), texts.offsets.to_numpy()
    uses = csr_array(cells, shape=(len(table), len(numbered.dictionary))).T.tocsr()
    terms = Terms(table["spelling"].to_pylist(), table["stems"].to_pylist(), table["worth"].to_numpy(), uses)
    return terms, numbered.dictionary.to_numpy()
