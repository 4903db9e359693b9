"""The name stage: titles and descriptions from a language model."""
