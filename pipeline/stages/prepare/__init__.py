"""The prepare stage: from raw corpora to bag-of-words shards."""
