"""What the names of files and folders say."""

import re
from collections.abc import Container
from fnmatch import fnmatchcase
from itertools import takewhile
from urllib.parse import unquote

from topictree.pipeline.sources.records import NUMBER, Numeral

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_COMPRESSED = re.compile(r"\.(gz|gzip|bz2|xz|zst|zstd)$")
_SYSTEM_FILE = re.compile(r"(^|/)(\.|_(?![^/]*=[^/]*/)|~\$|(thumbs\.db|desktop\.ini)$)", re.IGNORECASE)
_COMPANION = re.compile(
    r"(readme|licen[cs]e|copying|(md5|sha\d+)sums?)(\.(txt|md|rst|html))?"
    r"|vocab(ulary)?(\..*)?\.txt|.*\.(vocab|qrels|dtd|ya?ml|md5|sha\d+)"
)
_BOOKKEEPING = re.compile(
    r"(^|/)(dataset_(infos?|dict)\.json|cache-[0-9a-f]{16}\w*\.arrow|maildir(folder|size)|courier(imap|pop3d)[a-z]+"
    r"|dovecot(-uid|-keywords|(\.list)?\.index|\.mailbox\.log)[^/]*|tmp/\d{9,}\.M\d[^/]*)$"
)
"""What Hugging Face's datasets and mail servers keep beside the documents."""
_ONLY_BESIDE = {"state.json": "dataset_info.json", "subscriptions": "dovecot-uidlist"}
"""Documents may have these names too."""
_IN_A_MAILDIR = re.compile(r"(?:^|/)(?:cur|new)/(?=[^/]+$)")
_MAIL_FOLDER = re.compile(r"(^|/)\.(?=[^/]+/(cur|new)/[^/]+$)")
_PARTITION = re.compile(r"([^=?&]+)=(.*)")


def suffix(name: str) -> str:
    """`csv` for `a/B.CSV.gz`."""
    _, dot, ending = _COMPRESSED.sub("", name.lower()).rpartition("/")[2].rpartition(".")
    return ending if dot else ""


def is_system_file(relative: str) -> bool:
    """Such as `.DS_Store`, `__MACOSX/…` or Spark's `_SUCCESS`, but not a partition's folder such as `_day=1`."""
    return _SYSTEM_FILE.search(_MAIL_FOLDER.sub(r"\1", relative)) is not None


def is_companion(relative: str, earlier: Container[str]) -> bool:
    """A file, usually at the top of a download, that describes the documents rather than holding any.

    `earlier` are the companions that came before it.
    """
    folder, slash, name = relative.rpartition("/")
    if _BOOKKEEPING.search(relative) or f"{folder}{slash}{_ONLY_BESIDE.get(name)}" in earlier:
        return True
    return "/" not in relative and _COMPANION.fullmatch(_COMPRESSED.sub("", relative.lower())) is not None


def is_in_a_maildir(path: str) -> bool:
    return _IN_A_MAILDIR.search(path) is not None


def without_maildir(relative: str) -> str:
    """`Sent/1` for `.Sent/cur/1`."""
    return _IN_A_MAILDIR.sub("/", _MAIL_FOLDER.sub(r"\1", relative)).lstrip("/")


def partition_keys(path: str) -> dict[str, str | None]:
    """From the folders `key=value` right above a file, as Hive, Spark and pandas write them."""
    folders = takewhile(bool, map(_PARTITION.fullmatch, reversed(path.split("/")[:-1])))
    pairs = [(unquote(folder[1]), unquote(folder[2])) for folder in folders if folder]
    return {
        key: None if value == "__HIVE_DEFAULT_PARTITION__" else Numeral(value) if NUMBER.fullmatch(value) else value
        for key, value in pairs
    }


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
