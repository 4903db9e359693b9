"""Write scipy.csv, the example of docs/getting-started.md, from the docstrings of the installed SciPy."""

from pathlib import Path

import pandas as pd
import scipy

from topictree.pipeline.demo import documents_of

if __name__ == "__main__":
    documents = pd.DataFrame(documents_of("scipy", Path(scipy.__file__).parent))
    table = pd.DataFrame({"id": documents["id"], "package": documents["labels"].str[1], "body": documents["text"]})
    table = table.dropna()
    table.to_csv("scipy.csv", index=False)
    print(f"Wrote {len(table):,} rows to scipy.csv.")
