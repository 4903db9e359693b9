"""Bytes on a disk or in a store: retries, atomic replacement, and one writer at a time."""
