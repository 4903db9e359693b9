"""The manifests against the operator's own schemas, and their containers' commands against the programs."""

import copy

import pytest
import yaml

from tests.deploy.checks import DEPLOY, installed, parsed
from tests.tools import ROOT
from topictree.pipeline.run_folder.run import Run

RESOURCES = {
    resource["kind"]: resource
    for file in sorted((DEPLOY / "kubernetes").glob("*.yaml"))
    for resource in yaml.safe_load_all(file.read_text())
}
CLUSTERS = {
    RESOURCES["DaskCluster"]["metadata"]["name"]: RESOURCES["DaskCluster"]["spec"],
    RESOURCES["DaskJob"]["metadata"]["name"]: RESOURCES["DaskJob"]["spec"]["cluster"]["spec"],
}
GPU_WORKERS = [RESOURCES["DaskWorkerGroup"]["spec"]["worker"], CLUSTERS["topictree-run"]["worker"]]
CLIENT = RESOURCES["DaskJob"]["spec"]["job"]
PODS = [
    part["spec"]
    for part in (
        CLIENT,
        *GPU_WORKERS,
        CLUSTERS["topictree"]["worker"],
        *(one["scheduler"] for one in CLUSTERS.values()),
    )
]


def closed(schema):
    """Kubernetes's schemas admit any key, and so any misspelling."""
    if "properties" in schema:
        properties = {name: closed(inner) for name, inner in schema["properties"].items()}
        return {"additionalProperties": False, **schema, "properties": properties}
    return schema | {"items": closed(schema["items"])} if "items" in schema else schema


@pytest.mark.parametrize("kind", ["DaskCluster", "DaskWorkerGroup", "DaskJob"])
def test_a_resource_fits_the_operators_schema(tool, kind):
    file = next(installed("dask_kubernetes").rglob(f"crds/{kind.lower()}.yaml"))
    definition = yaml.load(file.read_text(), yaml.CSafeLoader)["spec"]
    (version,) = definition["versions"]
    validator = tool("jsonschema").Draft4Validator(closed(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    resource = RESOURCES[kind]
    assert resource["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert [f"{error.json_path}: {error.message}" for error in validator.iter_errors(resource["spec"])] == []

    misspelt = copy.deepcopy(resource["spec"])
    (misspelt.get("worker") or misspelt["job"])["spec"]["containers"][0]["resources"]["limit"] = {}
    assert not validator.is_valid(misspelt)


def test_the_network_policy_is_valid_and_admits_only_members_and_the_operator(tool):
    policy, validation = RESOURCES["NetworkPolicy"], tool("kubernetes_validate.utils")
    validation.validate(policy, validation.latest_version(), strict=True)
    members = policy["spec"]["podSelector"]
    assert set(members["matchExpressions"][0]["values"]) == CLUSTERS.keys()
    (peers,), (operator,) = (rule["from"] for rule in policy["spec"]["ingress"])
    assert peers == {"podSelector": members}
    chart = yaml.safe_load(next(installed("dask_kubernetes").rglob("Chart.yaml")).read_text())
    assert operator["podSelector"]["matchLabels"] == {"app.kubernetes.io/name": chart["name"]}


@pytest.mark.parametrize("name", CLUSTERS)
def test_a_scheduler_is_served_inside_kubernetes_only(name):
    service, (container,) = CLUSTERS[name]["scheduler"]["service"], CLUSTERS[name]["scheduler"]["spec"]["containers"]
    assert service["type"] == "ClusterIP"
    assert service["selector"] == {"dask.org/cluster-name": name, "dask.org/component": "scheduler"}
    options = parsed(container["args"])
    listening = {"tcp-comm": int(options["port"]), "http-dashboard": int(options["dashboard_address"].lstrip(":"))}
    assert {port["name"]: port["containerPort"] for port in container["ports"]} == listening
    assert {port["targetPort"]: port["port"] for port in service["ports"]} == listening


def test_no_pod_is_root_or_on_its_nodes_network_and_every_command_parses():
    for pod in PODS:
        assert pod["securityContext"]["runAsNonRoot"]
        assert not pod.get("hostNetwork")
        for container in pod["containers"]:
            assert not any("hostPort" in port for port in container.get("ports", []))
            assert parsed(container["args"])


def test_a_gpu_worker_has_the_cuda_image_and_one_gpu():
    assert RESOURCES["DaskWorkerGroup"]["spec"]["cluster"] == RESOURCES["DaskCluster"]["metadata"]["name"]
    for worker in GPU_WORKERS:
        (container,) = worker["spec"]["containers"]
        assert container["image"].endswith(":cuda")
        assert container["resources"]["limits"]["nvidia.com/gpu"] == "1"


def test_every_worker_may_use_all_of_its_pods_memory():
    workers = [one for pod in PODS for one in pod["containers"] if one["args"][:2] == ["dask", "worker"]]
    assert len(workers) == 3
    for worker in workers:
        assert parsed(worker["args"])["memory_limit"] == worker["resources"]["limits"]["memory"] + "B"


def test_the_jobs_settings_exist_and_wait_for_its_workers(tmp_path):
    options = parsed(CLIENT["spec"]["containers"][0]["args"])
    config = options["config"].replace("/opt/topictree", str(ROOT))
    settings = Run.open(str(tmp_path), config, list(options["overrides"])).settings
    assert settings.cluster.min_workers == CLUSTERS["topictree-run"]["worker"]["replicas"]
    assert settings.cluster.require_gpus
