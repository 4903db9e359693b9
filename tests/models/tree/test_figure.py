import io
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import pytest

from tests.commands import command, refusal
from tests.models.tree.test_tree import tree_of
from tests.stored.test_stored_runs import HERE
from topictree import InputError, Tree
from topictree.models.tree.canvas import fonts_for
from topictree.models.tree.figure import draw_tree

LONG = "Donaudampfschifffahrtsgesellschaftskapitän, Größenverhältnisse, $x^2$ & <b>, " * 2


def texts_in(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


@pytest.mark.filterwarnings("ignore:Glyph")
@pytest.mark.parametrize("label", [LONG, "人工智能，神经网络，" * 6])
def test_every_title_is_whole_inside_the_figure_and_clear_of_the_others(label):
    tree = tree_of([label, label[::-1]])
    tree = replace(tree, nodes=[replace(node, documents=1000 - node.id) for node in tree.nodes])
    figure = draw_tree(tree, tree.root, None)
    boxes = [text.get_window_extent() for text in figure.axes[0].texts]
    assert len(boxes) == 5
    assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes)
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert f"{label} (999)".replace(" ", "") in "".join(texts_in(figure._repr_svg_())).replace(" ", "")


def test_a_node_says_how_many_children_are_left_out():
    tree = tree_of()
    assert texts_in(draw_tree(tree, tree.root, 1)._repr_svg_())[1:] == ["Sport (60.0%; 2 subtopics)", "c a b (30.0%)"]


def test_a_character_without_a_font_is_refused_unless_the_reader_brings_one():
    if not fonts_for(["𪚥"])[1]:
        pytest.skip("This machine has a font even for that.")
    tree = tree_of(["𪚥", "Golf"])
    with pytest.raises(InputError, match="No font on this machine"):
        draw_tree(tree, tree.root, 1).write(io.BytesIO(), "png")
    assert any("𪚥" in text for text in texts_in(draw_tree(tree, tree.root, 1)._repr_svg_()))


def test_export_draws_a_chosen_branch_and_replaces_only_its_own_pictures(tmp_path):
    run, model = HERE / "version-1", "--model=treelad"
    for name, start in (("tree.png", b"\x89PNG"), ("tree.pdf", b"%PDF"), ("tree.svg", b"<?xml")):
        for _ in range(2):
            command("export", run, model, "--out", tmp_path / name, "--node=Both", "--depth=1")
        assert (tmp_path / name).read_bytes().startswith(start)
    tree = Tree.load(run, "treelad")
    shown = " ".join(texts_in((tmp_path / "tree.svg").read_bytes()))
    assert {node.heading for node in tree if f"{node.heading} (" in shown} == {
        node.heading for node in [tree[2], *tree.children(2)]
    }
    assert len(tree.figure(depth=9).axes[0].texts) == len(tree)
    (tmp_path / "mine.png").write_bytes(b"\x89PNG")
    assert "--overwrite" in refusal("export", run, model, "--out", tmp_path / "mine.png")
    assert "whole tree" in refusal("export", run, model, "--out", tmp_path / "tree.csv", "--depth=1")
