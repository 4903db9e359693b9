"""One command each. None imports another."""
