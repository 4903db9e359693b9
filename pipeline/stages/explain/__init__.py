"""The explain stage: why TREE-LAD gives one document a label, or does not."""
