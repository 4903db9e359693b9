"""As much of `docker build` as can be done without an engine."""

import io
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from tests.deploy.checks import DEPLOY
from tests.tools import ROOT


@pytest.fixture(scope="module")
def stages(tool):
    """Each stage's instructions and their arguments, by the line that starts it."""
    found = {}
    for step in (
        tool("dockerfile_parse").DockerfileParser(fileobj=io.BytesIO((DEPLOY / "Dockerfile").read_bytes())).structure
    ):
        if step["instruction"] == "FROM":
            found[step["value"].split()[-1]] = current = []
        elif found and step["instruction"] != "COMMENT":
            current.append((step["instruction"], step["value"]))
    return found


def values(stage, instruction):
    return [value for name, value in stage if name == instruction]


def copies(stage):
    for value in values(stage, "COPY"):
        *sources, target = value.split()
        if not sources[0].startswith("--from="):
            yield from ((source, target) for source in sources)


def test_the_build_context_holds_what_is_copied_and_nothing_else(stages):
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*"
    allowed = {rule.removeprefix("!") for rule in rules if rule.startswith("!")}
    assert {source for stage in stages.values() for source, _ in copies(stage)} == allowed
    assert [name for name in allowed if not (ROOT / name).exists()] == []


def test_what_the_first_stage_copies_builds_a_whole_wheel(stages, tmp_path):
    for source, target in copies(stages["wheel"]):
        if (ROOT / source).is_dir():
            shutil.copytree(ROOT / source, tmp_path / target, True, shutil.ignore_patterns("__pycache__"))
        else:
            shutil.copy(ROOT / source, tmp_path / target)
    (build,) = values(stages["wheel"], "RUN")
    offline = [*build.replace("/wheels", "wheels").split(), "--no-build-isolation", "--no-index"]
    subprocess.run([sys.executable, "-m", *offline], cwd=tmp_path, check=True)

    (wheel,) = (tmp_path / "wheels").glob("*.whl")
    packed = set(zipfile.ZipFile(wheel).namelist())
    for package, pattern in (("topictree", "*.py"), ("models", "*.py"), ("pipeline", "*.py"), ("pipeline", "assets/*")):
        names = {Path("topictree", file.relative_to(ROOT)).as_posix() for file in (ROOT / package).rglob(pattern)}
        assert names
        assert {name.replace("topictree/topictree/", "topictree/") for name in names} <= packed


def test_the_image_installs_that_wheel_with_extras_that_exist(stages):
    final = stages["${DEVICE}"]
    installs = [value for value in values(final, "RUN") if "pip install" in value]
    assert all("--constraint" in value for value in installs)
    assert not any(re.search(r"[ '\"]topictree", value) for value in installs), "that name on PyPI is not ours"
    assert "*.whl" in installs[-1]
    extras = dict(value.split("=") for value in values(final, "ARG"))["EXTRAS"].split(",")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert "s3" in extras
    assert set(extras) <= project["optional-dependencies"].keys()


@pytest.mark.parametrize(("device", "build"), [("cpu", "cpu"), ("cuda", r"cu\d+")])
def test_each_device_has_its_own_build_of_torch(stages, device, build):
    assert re.search(rf"TORCH_INDEX=\S+/{build}\b", " ".join(values(stages[device], "ENV")))


def test_the_cuda_image_finds_the_driver_that_gke_mounts(stages):
    assert "LD_LIBRARY_PATH=/usr/local/nvidia/lib64" in values(stages["cuda"], "ENV")


def test_the_image_is_not_root_and_can_keep_its_kernels(stages):
    final = stages["${DEVICE}"]
    user = values(final, "USER")[-1]
    assert int(user) > 0
    assert any(f"useradd --uid {user} " in value for value in values(final, "RUN"))
    assert "NUMBA_CACHE_DIR=/tmp/" in " ".join(values(final, "ENV"))
