"""The documents stage: one table of a model's documents, with their categories by name."""
