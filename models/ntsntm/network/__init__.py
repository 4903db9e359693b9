"""The variational network of the `paper` and `coherent` presets, which also opens the guided models of version 0.2."""
