"""TREE-LAD, the tree-based label dependency topic model (Nguyen, Boyd-Graber, Chang and Resnik)."""
