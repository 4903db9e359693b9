"""slurm.py, gpus.py and make-certificate, run for real as far as a machine with neither Slurm nor a GPU allows."""

import json
import os
import shlex
import shutil
import stat
import subprocess
import sys

import pytest

from tests.deploy.checks import DEPLOY, installed, parsed, small_job
from tests.tools import unavailable

SBATCH = '#!/bin/sh\ncp "$1" job.sh\nsetsid bash job.sh >job.log 2>&1 &\necho "Submitted batch job $!"\n'
SCANCEL = '#!/bin/sh\necho "$1" >cancelled\nkill -- "-$1" 2>/dev/null\nexit 0\n'
TWO_GPUS = """
import json, os, sys
import dask, gpus, launching
from distributed import Client

with gpus.start_cluster(["3", "5"], cpu_workers=1) as cluster, Client(cluster) as client:
    tuned = lambda: [os.environ["MALLOC_TRIM_THRESHOLD_"], dask.config.get("distributed.admin.system-monitor.interval")]
    seen = client.run(lambda: [os.environ["CUDA_VISIBLE_DEVICES"], *tuned()])
    open("seen.json", "w").write(json.dumps(seen))
    sys.exit(launching.run_topictree(sys.argv[1:], cluster.scheduler_address))
"""


def run(*command, **environment):
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=False)


def test_a_certificates_folder_is_private_and_never_overwritten(tmp_path):
    if not (shutil.which("openssl") and shutil.which("bash")):
        unavailable("DEPLOY", "deploy/make-certificate needs bash and openssl.")
    folder = tmp_path / "it's new"
    assert run(DEPLOY / "make-certificate", folder).returncode == 0
    key = (folder / "key.pem").read_bytes()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "key.pem")] == [0o700, 0o600]
    load = "from distributed import Security; assert Security().get_listen_args('worker')['ssl_context']"
    assert run(sys.executable, "-c", load, DASK_CONFIG=str(folder)).returncode == 0
    again = run(DEPLOY / "make-certificate", folder)
    assert (again.returncode, (folder / "key.pem").read_bytes()) == (2, key)


def test_without_a_gpu_the_launcher_says_so(tmp_path):
    result = run(sys.executable, DEPLOY / "gpus.py", "demo", "--out", tmp_path / "run", CUDA_VISIBLE_DEVICES="")
    assert result.returncode == 2
    assert result.stderr.startswith("torch sees no GPU on this host.")
    assert not (tmp_path / "run").exists()


def test_each_worker_sees_its_own_gpu_and_no_other(network):
    host = network.add("host")
    result = host.run("python", "-c", TWO_GPUS, *small_job(host.disk), PYTHONPATH=f"{DEPLOY}:installed")
    assert json.loads(result.stdout)["documents"] == 40
    seen = json.loads((host.disk / "seen.json").read_text())
    assert sorted(seen.values()) == [[device, str(128 << 20), "2s"] for device in ("", "3", "5")]
    assert all(address.startswith("tcp://127.0.0.1:") for address in seen)


@pytest.fixture
def login(network):
    """A login node whose `sbatch` runs the job script itself."""
    package, host = installed("dask_jobqueue"), network.add("login")
    (host.disk / "installed" / package.name).symlink_to(package)
    (host.disk / "bin").mkdir()
    for name, script in {"sbatch": SBATCH, "scancel": SCANCEL}.items():
        (host.disk / "bin" / name).write_text(script)
        (host.disk / "bin" / name).chmod(0o755)
    host.run(DEPLOY / "make-certificate", "tls")
    host.environment |= {"DASK_CONFIG": host.home / "tls", "PATH": f"{host.home}/bin:{host.environment['PATH']}"}
    return host


def test_slurm_is_refused_without_tls(login):
    result = login.run("python", DEPLOY / "slurm.py", "demo", status=2, DASK_CONFIG="absent")
    assert "make-certificate" in result.stderr
    assert not (login.disk / "job.sh").exists()


def test_slurms_job_script_asks_for_one_gpu_for_one_worker(login):
    flags = ["--gpu", "--cores", "2", "--partition", "gpu", "--interface", "eth0", "--print-script"]
    lines = login.run("python", DEPLOY / "slurm.py", *flags).stdout.strip().splitlines()
    directives = {line.removeprefix("#SBATCH ") for line in lines}
    assert {"--gres=gpu:1", "--cpus-per-task=2", "--mem=4G", "-p gpu", "-t 02:00:00"} <= directives
    command = shlex.split(lines[-1])[3:]
    files = command.index("--tls-ca-file")  # the rest names files that only that host can see
    worker = parsed(["dask", "worker", *command[:files]])
    assert command[files + 2 :: 2] == ["--tls-cert", "--tls-key"]
    assert worker["scheduler"].startswith(f"tls://{login.address}:")
    assert (worker["n_workers"], worker["nthreads"], worker["interface"]) == (None, 2, "eth0")
    assert not (login.disk / "job.sh").exists()


def test_slurms_job_script_runs_a_command_and_is_cancelled_afterwards(login):
    flags = ["--jobs", "1", "--cores", "2", "--interface", "eth0"]
    result = login.run("python", DEPLOY / "slurm.py", *flags, *small_job(login.disk))
    assert json.loads(result.stdout)["documents"] == 40
    assert (login.disk / "job.log").read_text().count("Registered to") == 2
    assert (login.disk / "cancelled").exists()
    assert "Traceback" not in result.stderr
