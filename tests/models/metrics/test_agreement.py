"""Agreement of paths with classes, against scikit-learn and against the definitions written out plainly."""

from itertools import combinations

import numpy as np
import pytest
from scipy.sparse import csr_array
from scipy.special import xlogy
from scipy.stats import hypergeom
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score, f1_score

from topictree.models.metrics.agreement import Contingency, adjusted_rand_index, expected_mutual_information


def drawn(documents, seed):
    """Paths that mostly follow the classes. Both are ragged, and some paths are empty."""
    rng = np.random.default_rng(seed)
    classes = rng.integers(3, size=(documents, 3))
    paths = np.where(rng.random(classes.shape) < 0.7, classes, rng.integers(4, size=classes.shape))
    return (
        [tuple(path[: rng.choice([0, 1, 2, 3, 3, 3])]) for path in paths.tolist()],
        [tuple(map(str, one[: rng.choice([1, 2, 2])])) for one in classes.tolist()],
    )


def plain_f1(groups, classes):
    wanted = [np.array([one == name for one in classes]) for name in set(classes)]
    return sum(members.mean() * max(f1_score(members, group) for group in groups) for members in wanted)


def plain_purity(paths, classes):
    shares = []
    for one, other in combinations(range(len(paths)), 2):
        if classes[one] == classes[other]:
            branch = paths[one]
            while paths[other][: len(branch)] != branch:
                branch = branch[:-1]
            under = [name for path, name in zip(paths, classes, strict=True) if path[: len(branch)] == branch]
            shares.append(under.count(classes[one]) / len(under))
    return np.mean(shares)


@pytest.mark.parametrize("documents", [7, 3000])
@pytest.mark.parametrize("levels", [(1, 1), (2, 2), (None, 1), (None, None)])
def test_ami_and_ari_are_those_of_scikit_learn(documents, levels):
    both = drawn(documents, seed=documents)
    found = Contingency.of(*both).agreement(*levels)
    ours, theirs = ([repr(one[:level]) for one in side] for side, level in zip(both, levels, strict=True))
    assert found.ami == pytest.approx(adjusted_mutual_info_score(theirs, ours), abs=1e-10)
    assert found.ari == pytest.approx(adjusted_rand_score(theirs, ours), abs=1e-12)
    assert (found.nodes, found.classes) == (len(set(ours) - {"()"}), len(set(theirs)))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("a", "x"), ("aaa", "xxx"), ("abc", "xyz"), ("aaa", "xyz"), ("abc", "xxx"), ("aabb", "xyxy"), ("abcd", "xxyz")],
)
def test_single_groups_and_groups_of_one(ours, theirs):
    found = Contingency.of([*zip(ours, strict=True)], [*zip(theirs, strict=True)]).agreement()
    assert found.ami == pytest.approx(adjusted_mutual_info_score([*theirs], [*ours]), abs=1e-10)
    assert found.ari == pytest.approx(adjusted_rand_score([*theirs], [*ours]))


def test_f1_purity_and_placed_shares_follow_their_definitions():
    paths, classes = drawn(120, seed=1)
    table = Contingency.of(paths, classes)
    nodes = {path[:level] for path in paths for level in range(1, len(path) + 1)}
    branches = {node: [path[: len(node)] == node for path in paths] for node in nodes}
    top, tops = table.agreement(1, 1), [one[:1] for one in classes]
    assert top.f1 == pytest.approx(plain_f1([branches[node] for node in nodes if len(node) == 1], tops))
    assert table.agreement().any_node_f1 == pytest.approx(plain_f1(branches.values(), classes))
    assert table.dendrogram_purity() == pytest.approx(plain_purity(paths, classes))
    assert table.share_reaching(2) == np.mean([len(path) >= 2 for path in paths])


def test_documents_without_a_path_match_no_class():
    table = Contingency.of([(), ()], [("x",), ("y",)])
    assert (table.agreement().f1, table.agreement().any_node_f1, table.dendrogram_purity()) == (0, 0, None)


def test_no_division_of_the_documents_changes_a_digit():
    paths, classes = drawn(500, seed=2)
    parts = [Contingency.of(paths[part], classes[part]) for part in (slice(9, None), slice(0), slice(9))]
    whole, added = Contingency.of(paths, classes), Contingency.add(parts)
    assert (added.agreement(), added.dendrogram_purity()) == (whole.agreement(), whole.dendrogram_purity())


def test_a_hundred_million_documents_neither_overflow_nor_lose_precision():
    rows, columns, total = np.array([10**8 - 3000, 3000]), np.array([6 * 10**7, 4 * 10**7]), 10**8
    expected = 0
    for b in columns:
        n = np.arange(3001)  # the small row's count decides the large one's
        information = xlogy(n, n / 3000 * total / b) + xlogy(b - n, (b - n) / rows[0] * total / b)
        expected += (hypergeom.pmf(n, total, b, 3000) * information).sum() / total
    assert expected_mutual_information(rows, columns) == pytest.approx(expected, rel=1e-5)
    assert adjusted_rand_index(csr_array(np.array([[3, 1], [1, 3]]) * 10**7)) == pytest.approx(0.25)
