"""The edit stage: changes to a trained tree, with no training."""
