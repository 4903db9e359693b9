"""nTSNTM, the nonparametric tree-structured neural topic model (Chen et al., ACL 2021)."""
