"""Swap 5% of 20news's labels, and count the swapped ones among the first rows of `documents --suspect-labels`."""

import numpy as np
import pandas as pd

from benchmarks.corpora import folder_arguments
from topictree import TreeLAD

SWAPPED, FIRST = 0.05, 100


def main() -> None:
    given = folder_arguments(__doc__).parse_args()
    posts, random = pd.read_json(given.data / "gold/20news.jsonl.gz", lines=True), np.random.default_rng(1)
    names, truth = np.unique(posts["gold"].str[-1], return_inverse=True)
    is_swapped = random.random(len(posts)) < SWAPPED
    labels = names[(truth + is_swapped * random.integers(1, len(names), len(posts))) % len(names)]
    rows = TreeLAD(workers=0).fit(posts["text"].tolist(), labels).tree_.documents(suspect_labels=True)
    found = is_swapped[rows["id"].astype(int)]
    print(f"{found[:FIRST].sum()} of the first {FIRST} rows were swapped.")
    print(f"All {len(rows):,} rows hold {found.sum():,} of the {is_swapped.sum():,} swapped labels.")


if __name__ == "__main__":
    main()
