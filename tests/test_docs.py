import re
from pathlib import Path

import pytest

from docs.settings import page
from topictree.pipeline.configuration import setting_names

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
    named = re.findall(r"(?:`|--set \W?)((?:corpus|ntsntm|treelad|documents|cluster|storage)\.\w+)", text)
    assert set(named) <= set(setting_names())
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (file.parent / link).exists(), link
