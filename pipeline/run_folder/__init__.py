"""Every stored format of a run."""
