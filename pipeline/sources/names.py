"""What the names of files and folders say."""

import re
from fnmatch import fnmatchcase

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$")
_SYSTEM_FILE = re.compile(r"(^|/)([._]|~\$|(thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
_COMPANION = re.compile(
    r"(readme|licen[cs]e|copying|(md5|sha\d+)sums?)(\.(txt|md|rst|html))?"
    r"|vocab(ulary)?(\..*)?\.txt|.*\.(vocab|qrels|dtd|ya?ml|md5|sha\d+)"
)


def suffix(name: str) -> str:
    """`csv` for `a/B.CSV.gz`."""
    _, dot, ending = _COMPRESSED.sub("", name.lower()).rpartition("/")[2].rpartition(".")
    return ending if dot else ""


def is_system_file(relative: str) -> bool:
    """Such as `.DS_Store`, `__MACOSX/…` or Spark's `_SUCCESS`."""
    return _SYSTEM_FILE.search(relative) is not None


def is_companion(relative: str) -> bool:
    """A file at the top of a download that describes the documents rather than holding any."""
    return "/" not in relative and _COMPANION.fullmatch(_COMPRESSED.sub("", relative.lower())) is not None


def matches(path: str, pattern: str) -> bool:
    """Whether the pattern fits the end of the path, or of a folder above it."""
    pattern = pattern.rpartition("://")[2].removeprefix("./").strip("/")
    return f"/{pattern}/" in f"/{path}/" or fnmatchcase(f"/{path}/", f"*/{pattern}/*")


def split_and_label(relative: str, whole_file: bool) -> tuple[str | None, str | None]:
    """The split that a path suggests and, for a file that is one document, its folder as a label."""
    *folders, name = relative.split("/")
    split = None
    for depth, folder in enumerate(folders, 1):
        if split := SPLIT_NAMES.get(re.split("[^a-z]+", folder.lower().partition(".tar")[0].removesuffix(".zip"))[-1]):
            if depth < len(folders) or folder.lower() in SPLIT_NAMES:  # `web-dev` may well be a label
                folders = folders[depth:]
            break
    if whole_file:
        return split, folders[-1] if folders else None
    in_name = (SPLIT_NAMES[word] for word in re.findall("[a-z]+", name.lower()) if word in SPLIT_NAMES)
    return next(in_name, split), None
