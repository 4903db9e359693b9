from distributed.cli import dask_scheduler, dask_worker
from typer.main import get_command

from tests.pipeline.runs import write_jsonl
from tests.planted import PlantedTree
from tests.tools import ROOT, TOOLS, unavailable
from topictree.cli import app

DEPLOY = ROOT / "deploy"


def parsed(command):
    """A container's options, as its program reads them. An unknown one raises."""
    program, name, *arguments = command
    commands = {"dask": {"scheduler": dask_scheduler.main, "worker": dask_worker.main}}
    commands["topictree"] = get_command(app).commands
    return commands[program][name].make_context(name, arguments).params


def installed(name):
    """A package's folder in .tools/python, for those that cannot or must not be imported here."""
    if not (folder := TOOLS / "python" / name).is_dir():
        unavailable("DEPLOY", f"{name} is not installed. Run .ci/install-deploy-tools.")
    return folder


def small_job(folder, out="run"):
    """The arguments of a command that needs workers, once its 40 documents are in `folder`."""
    write_jsonl(folder / "in.jsonl", PlantedTree().records(40))
    return ["prepare", "in.jsonl", "--out", out, "--json"]
