"""A linear classifier over a document's words and node weights, for labelling new documents."""
