"""Documents into a tree, and passes over placed documents."""
