"""The train stage: both models, from shards to a published model folder."""
