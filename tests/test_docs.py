import re
from pathlib import Path

import pytest

from docs.settings import page
from topictree.models.tree import tree
from topictree.pipeline.settings.configuration import setting_names

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_current_and_complete():
    text = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert text == page(), "run `make docs`"
    assert all(f"| `{name}` |" in text for name in setting_names())
    assert "| None" not in text


@pytest.mark.parametrize("file", PAGES, ids=lambda file: file.name)
def test_a_page_names_only_settings_and_files_that_exist(file):
    text = file.read_text(encoding="utf-8")
    sections = "|".join({name.partition(".")[0] for name in setting_names() if "." in name})
    named = re.findall(rf"(?:`|--set \W?)((?:{sections})\.\w+)", text)
    assert set(named) - {"report.html"} <= set(setting_names())
    for path in re.findall(r"`((?:models|pipeline|tests|deploy|configs|benchmarks|\.ci)/[\w./-]*)`", text):
        assert (ROOT / path).exists(), path
    for link, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = file.parent / link if link else file
        assert target.exists(), link
        assert not heading or heading in anchors(target), f"{link}#{heading}"


def anchors(file):
    headings = re.findall(r"^#+ (.*)", file.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_table_of_stored_formats_has_every_version_in_the_code():
    in_code = {
        (file.relative_to(ROOT).as_posix(), version)
        for folder in ("models", "pipeline")
        for file in (ROOT / folder).rglob("*.py")
        for version in re.findall(r'(?:FORMAT = |"format": |, format )(\d+)', file.read_text(encoding="utf-8"))
    }
    text = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    assert {(file, version) for version, file in re.findall(r"\| (\d+) \| `(\S+\.py)` \|", text)} == in_code
    assert ("models/tree.py", str(tree.FORMAT)) in in_code
