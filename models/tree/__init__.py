"""The tree, and all that is done to one."""
