"""Every setting, and where it came from."""
