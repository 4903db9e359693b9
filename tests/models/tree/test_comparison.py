import pytest

from topictree.models.tree.comparison import compare_trees
from topictree.models.tree.tree import Node, TopicTree


def tree(*topics):
    """Each topic is its parent, its equally likely words and perhaps a label."""
    nodes = [Node(0, None, 0, None, 0.1, ["the"], [0.5])]
    for parent, words, *label in topics:
        level, weights = nodes[parent].level + 1, [0.1] * len(words)
        nodes.append(Node(len(nodes), parent, level, label[0] if label else None, 0.1, list(words), weights))
    return TopicTree("id", nodes)


def test_topics_are_matched_by_spelling_whatever_their_ids():
    old = tree((0, "abcd"), (1, "efgh"), (0, "ijkl"))
    new = tree((0, "wxyi"), (0, "hgfe"), (0, "abcz"))
    found = compare_trees(old, new)
    # Three of four equally likely words in common: 3 · √(¼ · ¼).
    assert {(match.old.id, match.new.id, match.similarity, match.moved) for match in found.stayed} == {
        (0, 0, 1, False),
        (1, 3, 0.75, False),
        (2, 2, 1, True),
    }
    assert [(topic.id, topic.nearest, topic.similarity) for topic in found.appeared] == [(1, 3, 0.25)]
    assert [topic.id for topic in found.vanished] == [3]
    assert len(compare_trees(old, new, threshold=0.2).stayed) == 4


def test_a_split_topic_stays_once_and_labels_outrank_words():
    found = compare_trees(tree((0, "abcdef")), tree((0, "abcx"), (0, "cdef")))
    assert [match.new.id for match in found.stayed] == [0, 2]
    assert [(topic.id, topic.nearest) for topic in found.appeared] == [(1, 1)]

    swapped = compare_trees(tree((0, "ab", "one"), (0, "cd", "two")), tree((0, "ab", "two"), (0, "cd", "one")))
    assert all(match.old.label == match.new.label for match in swapped.stayed)
    assert len(compare_trees(tree((0, "ab", "one")), tree((0, "ab", "two"))).vanished) == 1
    with pytest.raises(ValueError, match="threshold"):
        compare_trees(tree(), tree(), 0)
