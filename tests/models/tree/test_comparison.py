from dataclasses import replace

import pytest

from topictree.models.tree.comparison import clear_matches, compare_trees
from topictree.models.tree.tree import Node, TopicTree


def tree(*topics):
    """Each topic is its parent, its equally likely words and perhaps a label."""
    nodes = [Node(0, None, 0, None, 0.1, ["the"], [0.5])]
    for parent, words, *label in topics:
        level, weights = nodes[parent].level + 1, [0.1] * len(words)
        nodes.append(Node(len(nodes), parent, level, label[0] if label else None, 0.1, list(words), weights))
    return TopicTree(str(topics), nodes)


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


def pairs(old, new):
    found = compare_trees(old, new)
    kept = {match.old.id: match.new.id for match in found.stayed if match.old.id}
    return kept, [topic.id for topic in found.appeared], [topic.id for topic in found.vanished]


def test_one_node_never_both_appears_and_vanishes():
    old = tree((0, "abcd"), (0, "efgh"))
    merged = replace(tree((0, "efga")), model_id=old.model_id)  # node 1 has taken in the larger node 2
    assert pairs(old, merged) == ({1: 1}, [], [2])

    seeded = tree((0, "efgh", "Sport"), (0, "abxy", "Arts"))
    assert pairs(old, seeded) == pairs(seeded, old) == ({1: 2, 2: 1}, [], [])
    assert clear_matches(tree((0, "abcdefg", "Arts")), tree((0, "abcwxyz"))) == {0: 0}

    twice = [(0, "ab", "Other"), (0, "cd", "Other")]
    assert pairs(tree(*twice), tree(*twice[::-1])) == ({1: 2, 2: 1}, [], [])

    titled = [tree((0, words)) for words in ("abcd", "axyz")]
    titled = [replace(one, nodes=[one.root, replace(one[1], title="Tax")]) for one in titled]
    assert pairs(*titled) == ({1: 1}, [], [])


def test_a_large_comparison_is_counted_by_level_and_can_be_brief():
    tops = [(0, [f"top{number}"]) for number in range(10)]
    old, new = (tree(*tops, *((1 + n % 10, [f"leaf{n}"]) for n in range(first, first + 250))) for first in (0, 50))
    found = compare_trees(old, new)
    whole, brief = str(found).splitlines(), repr(found).splitlines()
    assert (
        whole[:3]
        == brief[:3]
        == [
            "211 stayed, 50 appeared, 50 vanished.",
            "  level 1: 10 stayed, 0 appeared, 0 vanished",
            "  level 2: 200 stayed, 50 appeared, 50 vanished",
        ]
    )
    assert [sum(line.startswith("  [") for line in lines) for lines in (whole, brief)] == [311, 60]
    assert brief[-1] == "  … and 191 more"
