"""Find the hierarchy of topics in a large corpus."""

from topictree.errors import InputError, TopicTreeError

__all__ = ["InputError", "TopicTreeError"]
