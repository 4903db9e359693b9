"""From documents to blocks of word ids, for prepare, infer and evaluate."""
