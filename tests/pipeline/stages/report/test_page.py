"""The report in a real browser, used as people use it."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.browser import NO_CHROMIUM, chromium, find_chromium
from tests.pipeline.runs import QUIET, read_json
from tests.pipeline.stages.report.helpers import MARKUP, enlarge
from topictree.pipeline.cluster.cluster import InProcess
from topictree.pipeline.run_folder.model import StoredModel
from topictree.pipeline.run_folder.run import Run
from topictree.pipeline.stages.report.report import report

pytestmark = pytest.mark.skipif(
    find_chromium() is None and os.environ.get("TOPICTREE_REQUIRE_BROWSER") != "1", reason=NO_CHROMIUM
)
expect.set_options(timeout=20_000)


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def visit(browser):
    """Opens a run's report. The test fails if the page then logs anything, opens a dialog or asks for another file."""
    events = []

    def open_page(folder, address="treelad", width=1400, motion="reduce"):
        url = (folder / "report.html").as_uri()
        page = browser.new_page(viewport={"width": width, "height": 900}, offline=True, reduced_motion=motion)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: events.append(happened))
        page.on("request", lambda request: request.url.partition("#")[0] == url or events.append(request))
        page.goto(f"{url}#{address}")
        return page

    yield open_page
    for context in browser.contexts:
        context.close()
    assert [str(event) for event in events] == []


@pytest.fixture(scope="module")
def tree(reported):
    return StoredModel.open(Run.open(str(reported)).folder, "treelad").tree()


def labelled(tree, label):
    return next(node for node in tree.nodes if node.label == label)


def mark(page, node):
    return page.locator(f"#picture [data-node='{node.id}']")


def heading(page):
    return page.locator("#detail h2")


def rewrite(folder):
    report(Run.open(str(folder)), InProcess(), QUIET)
    return folder


def test_branches_are_as_thick_as_their_share(visit, reported, tree):
    page = visit(reported)
    ids = page.locator("#picture .label").evaluate_all("all => all.map(label => Number(label.dataset.node))")
    heights = page.locator("#picture rect").evaluate_all("all => all.map(rect => rect.height.baseVal.value)")
    assert sorted(ids) == list(range(len(tree.nodes)))
    expected = [heights[0] * tree.branch_share(tree.nodes[node]) for node in ids]
    assert heights == pytest.approx(expected, rel=0.01)


def test_clicking_zooms_in_selects_and_zooms_out(visit, reported, tree):
    page, health, leaf = visit(reported, motion="no-preference"), labelled(tree, "Health"), labelled(tree, "leaf n12")
    mark(page, health).click()
    expect(page.locator("#picture .label")).to_have_count(4)
    expect(page.locator("#picture")).to_have_attribute("aria-busy", "false")
    mark(page, leaf).click()
    expect(heading(page)).to_have_text("leaf n12")
    expect(page.locator(".likeliest .word")).to_have_text(leaf.words[:10])
    expect(page.locator(".distinct .word").first).to_contain_text("n12_")
    expect(page.locator(".typical blockquote")).to_contain_text(["n12_"] * 5)
    coherence = read_json(reported / "metrics.json")["treelad"]["by_node"][leaf.id]["npmi"]
    assert float(page.locator(".facts b").last.inner_text()) == pytest.approx(coherence, abs=0.006)
    expect(page.locator(".field .readout")).to_contain_text(re.compile("Highest in 200[23]"))
    expect(page.locator(".field", has_text="By desk").locator("li").first).to_contain_text("Health")
    assert page.url.endswith(f"#treelad/{leaf.id}")
    page.get_by_role("button", name="Zoom out").click()
    expect(page.locator("#picture .label")).to_have_count(len(tree.nodes))


def test_search_finds_words_and_labels(visit, reported, tree):
    page = visit(reported)
    page.keyboard.press("/")
    page.keyboard.type("ECONOMIE")
    expect(page.get_by_role("option")).to_contain_text(["Économie"])
    expect(page.locator("#picture .label:not(.faint)")).to_have_count(2)
    page.keyboard.press("Escape")
    page.keyboard.type("n21_1")
    page.keyboard.press("Enter")
    expect(heading(page)).to_have_text("leaf n21")
    page.get_by_role("combobox").fill("leaf n0")
    page.get_by_role("option").filter(has_text="leaf n02").click()
    expect(heading(page)).to_have_text("leaf n02")
    page.get_by_role("combobox").fill("(nowhere[")
    expect(page.get_by_role("status")).to_have_text("No topic")


def test_the_outline_expands_and_collapses(visit, reported, tree):
    page, health = visit(reported), labelled(tree, "Health")
    page.get_by_role("button", name="Outline").click()
    rows = page.get_by_role("treeitem")
    expect(rows).to_have_count(4)
    page.locator(f"#row-{health.id}").click()
    expect(rows).to_have_count(7)
    expect(heading(page)).to_have_text("Health")
    page.locator(f"#row-{health.id} .twisty").click()
    expect(rows).to_have_count(4)
    page.get_by_role("button", name="Expand all").click()
    expect(rows).to_have_count(len(tree.nodes))


def test_the_keyboard_alone_walks_both_views(visit, reported, tree):
    page = visit(reported)
    first = tree.children(tree.root)[0]

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    page.get_by_role("combobox").focus()
    press("Tab", "ArrowRight", "ArrowUp", "ArrowUp")
    expect(heading(page)).to_have_text(first.label)
    press("Enter")
    expect(page.locator("#picture .label")).to_have_count(4)
    press("Escape")
    expect(mark(page, tree.root)).to_be_focused()

    press("Shift+Tab", "Shift+Tab", "Enter", "Tab", "Tab", "Tab", "Tab")
    expect(page.get_by_role("tree")).to_be_focused()
    press("ArrowDown", "ArrowRight", "ArrowRight")
    expect(heading(page)).to_have_text(tree.children(first)[0].label)
    press("ArrowLeft", "ArrowLeft")
    expect(page.get_by_role("treeitem", selected=True)).to_have_attribute("aria-expanded", "false")


def test_markup_stays_text(visit, copy, tree):
    node = labelled(tree, MARKUP)
    (copy / "treelad/names.csv").write_text(f"id,name\n{node.id},<i>mine</i>\n")
    page = visit(rewrite(copy), f"treelad/{node.id}")
    expect(heading(page)).to_have_text("<i>mine</i>")
    for shown in (".top", ".typical blockquote", ".field .bars"):
        expect(page.locator(f"#detail {shown}").first).to_contain_text(MARKUP)
    expect(page.locator(".source bdi").first).to_have_text(re.compile(r"<b>\d+</b>"))
    page.get_by_role("combobox").fill("<img")
    expect(page.get_by_role("option")).to_contain_text(["<i>mine</i>"])
    page.get_by_role("button", name="Outline").click()
    expect(page.locator("img")).to_have_count(0)


def test_each_model_has_its_scores_curves_corpus_and_settings(visit, reported):
    page, metrics = visit(reported, ""), read_json(reported / "metrics.json")
    for name, button, curve in (("ntsntm", "nTSNTM", "3 epochs"), ("treelad", "TREE-LAD", "4 sweeps")):
        page.get_by_role("button", name=button).click()
        expect(page.locator("[data-score=npmi] b")).to_have_text(f"{metrics[name]['npmi']:.3f}".replace("-", "−"))
        expect(page.locator("#training").get_by_role("img").first).to_have_accessible_name(re.compile(curve))
    expect(page.locator("#scores")).to_contain_text(f"{metrics['treelad']['labels']['model']['macro_f1']:.3f}")
    expect(page.locator("#corpus .card").first).to_contain_text("360")
    expect(page.locator("#settings")).to_contain_text("treelad.sweeps4")
    for summary in page.locator("summary").all():
        summary.click()
    expect(page.locator("#scores")).to_contain_text(metrics["treelad"]["conventions"]["npmi"])


def test_a_narrow_window_needs_no_sideways_scrolling(visit, reported, tree):
    page = visit(reported, width=340)
    mark(page, labelled(tree, MARKUP)).click()
    page.get_by_role("link", name="Details").click()
    expect(heading(page)).to_be_in_viewport()
    for view in ("Outline", "Picture"):
        page.get_by_role("button", name=view).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= 340


@pytest.mark.parametrize("size", [1, 13])
def test_a_bare_model_says_what_is_missing(visit, copy, size):
    enlarge(copy, size)
    for folder in ("corpus", "ntsntm", "treelad/documents"):
        shutil.rmtree(copy / folder)
    (copy / "treelad/history.json").unlink()
    page = visit(rewrite(copy))
    expect(page.locator(".notice")).to_contain_text(["No excerpts", "No scores", "No training", "No typical"])
    expect(page.locator("#picture .label")).to_have_count(size)


@pytest.mark.parametrize("top", [40, 4999])
def test_any_of_5000_nodes_can_be_reached_while_few_are_drawn(visit, copy, top):
    enlarge(copy, 5000, top)
    page = visit(rewrite(copy))
    if top == 4999:
        before = page.locator("#picture .tip[data-node]").first.get_attribute("data-node")
        page.get_by_role("button", name="smaller topics").click()
        expect(page.locator(f"[data-node='{before}']")).to_have_count(0)
    page.get_by_role("combobox").fill("subject #4321")
    page.keyboard.press("Enter")
    expect(page.locator("[data-node='4321']")).to_have_attribute("aria-current", "true")
    assert page.locator("#picture .label").count() < 150
    page.keyboard.press("Escape")
    page.get_by_role("button", name="Outline").click()
    page.get_by_role("button", name="Expand all").click()
    page.get_by_role("tree").press("End")
    expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
    assert page.get_by_role("treeitem").count() < 200
