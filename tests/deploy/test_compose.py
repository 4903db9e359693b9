"""Compose reads the file, and its services' own commands are run on test hosts in place of containers."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.deploy.checks import DEPLOY, parsed, small_job
from tests.tools import find_minio, find_program, unavailable

CREDENTIALS = {"STORE_KEY": "testkey", "STORE_SECRET": "testsecret"}


def compose_config(environment):
    reason = "Docker Compose is not installed. Run .ci/install-deploy-tools."
    compose = find_program("docker-compose", "compose") or unavailable("DEPLOY", reason)
    command = [compose, "--env-file", os.devnull, "-f", DEPLOY / "compose.yaml", "--profile", "*"]
    return subprocess.run(
        [*command, "config", "--format", "json"], env=environment, capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def project():
    result = compose_config(CREDENTIALS)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


def test_there_is_no_default_password():
    result = compose_config({"STORE_KEY": "testkey"})
    assert result.returncode != 0
    assert "choose a password" in result.stderr


def test_every_image_is_built_from_a_file_that_exists(project):
    for service in project["services"].values():
        assert Path(service["build"]["context"], service["build"]["dockerfile"]).is_file()


def test_only_the_store_is_published_and_only_on_loopback(project):
    services = project["services"]
    published = [(name, port["host_ip"]) for name, service in services.items() for port in service.get("ports", [])]
    assert published == [("minio", "127.0.0.1")]
    for name in services.keys() - {"minio"}:
        assert [project["networks"][network].get("internal") for network in services[name]["networks"]] == [True]


def test_the_gpu_worker_has_the_cuda_image_and_a_device(project):
    service = project["services"]["gpu-worker"]
    assert service["build"]["args"] == {"DEVICE": "cuda"}
    assert service["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    assert parsed(service["command"])["scheduler"] == parsed(project["services"]["worker"]["command"])["scheduler"]


def test_the_services_commands_make_a_working_cluster(project, network):
    services = project["services"]
    hosts = {
        name: network.add(name, **services[name].get("environment", {}))
        for name in ("minio", "scheduler", "worker", "client")
    }
    image = (DEPLOY / "minio.Dockerfile").read_text().replace("/data", "data")
    hosts["minio"].run("sh", "-c", next(line for line in image.splitlines() if "mkdir" in line)[4:].partition("&&")[0])
    hosts["minio"].start(find_minio(), *json.loads(image.partition("CMD ")[2])[1:])
    for name in ("scheduler", "worker"):
        hosts[name].start(*services[name]["command"])

    client, default = hosts["client"], parsed(services["client"]["entrypoint"] + services["client"]["command"])
    client.await_url("http://minio:9000/minio/health/cluster")
    _, source, *rest = small_job(client.disk, default["out"])
    client.run("python", "-c", f"import s3fs; s3fs.S3FileSystem().put('{source}', 'topictree/{source}')")
    hosts["worker"].await_log("Registered to")
    result = client.run("topictree", "prepare", f"s3://topictree/{source}", *rest, "--scheduler", default["scheduler"])
    assert json.loads(result.stdout)["documents"] == 40
    assert hosts["scheduler"].exposed_ports() == [8786]
