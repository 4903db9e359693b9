import os

import dask.config
import yaml

from tests.tools import ROOT
from topictree.pipeline.cluster.clients import _QUIET


def by_dotted_name(tree, above=""):
    for name, value in tree.items():
        yield from by_dotted_name(value, f"{above}{name}.") if isinstance(value, dict) else [(above + name, value)]


def test_deployed_workers_are_tuned_as_local_ones_are(cluster):
    deployed = yaml.safe_load((ROOT / "deploy/dask.yaml").read_text())
    environment = deployed["distributed"].pop("nanny")["pre-spawn-environ"]
    assert cluster.gather(os.getenv, list(environment)) == [str(value) for value in environment.values()]
    settings = dict(by_dotted_name(deployed))
    assert cluster.gather(dask.config.get, list(settings)) == list(settings.values())
    assert settings == _QUIET
