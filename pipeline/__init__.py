"""Where data lives and where work runs."""
