"""The default preset's guide: the tree on which many clusterings of a bounded sample agree. One rank makes it."""
