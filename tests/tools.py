"""Programs and packages that only some tests need. The scripts in .ci install them, mostly into .tools."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"


def unavailable(kind, reason):
    """Skip the test or, where TOPICTREE_REQUIRE_<kind> is 1 as it is in CI, fail it."""
    (pytest.fail if os.environ.get(f"TOPICTREE_REQUIRE_{kind}") == "1" else pytest.skip)(reason)


def find_program(name, folder):
    return shutil.which(name, path=TOOLS / folder / "bin") or shutil.which(name)


def find_minio():
    reason = "No MinIO server is installed. Run .ci/install-minio, or put minio on PATH."
    return find_program("minio", "minio") or unavailable("S3", reason)


def minio_environment(key, secret):
    quiet = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    return quiet | {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret}
