"""The evaluate stage: co-occurrence counted on the cluster, turned into metrics."""
