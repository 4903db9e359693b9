"""A result is a folder with a manifest, which says what format it has and, by coming last, that it is whole."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from topictree.errors import InputError
from topictree.pipeline.storage.location import Location

Schema = TypeVar("Schema", bound=BaseModel)
MANIFEST = "manifest.json"


def publish_draft(draft: Location, result: Location, manifest: str, stale: Iterable[str]) -> None:
    """Move a draft's files into place, on stores that cannot rename a folder. If it is cut short, call it again."""
    (result / manifest).remove()
    move_files([name for name in draft.files() if name != manifest], draft, result)
    result.side_by_side(lambda name: (result / name).remove(), stale)
    (draft / manifest).move_to(result / manifest)


def move_files(names: Sequence[str], source: Location, target: Location) -> None:
    target.side_by_side(lambda name: (source / name).move_to(target / name), names)


def read_manifest(folder: Location, schema: type[Schema], newest_format: int) -> Schema | None:
    file = folder / MANIFEST
    if not file.exists():
        return None
    stored = file.read_json()
    require_format(stored, newest_format, file)
    try:
        return schema.model_validate(stored)
    except ValidationError as error:
        raise InputError(f"{file} is damaged. Delete it and run its stage again.") from error


def require_format(stored: Any, newest: int, location: Location) -> None:
    """Refuse a stored document that has no format version, or one from a later release."""
    version = stored.get("format") if isinstance(stored, dict) else None
    if not isinstance(version, int):
        raise InputError(f"{location} has no format version, so topictree did not write it. Choose another folder.")
    if version > newest:
        raise InputError(f"{location} has format {version}, but this release reads up to {newest}. Upgrade topictree.")
