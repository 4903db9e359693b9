"""The commands. Each imports its stage when it runs, so that `--help` is quick."""
