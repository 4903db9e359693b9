"""Run a topictree command on workers that Slurm starts, through dask-jobqueue. The scheduler runs on this host."""

import argparse
import sys
from importlib.util import find_spec

from distributed import Security, SpecCluster
from launching import count, parse_with_command, require_command, run_topictree, worker_environment


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", type=count, default=2, metavar="N", help="how many jobs to submit (2)")
    parser.add_argument("--cores", type=count, default=4, metavar="N", help="cores in a job, with a worker on each (4)")
    parser.add_argument("--gpu", action="store_true", help="make each job one worker with one GPU")
    parser.add_argument("--memory", metavar="SIZE", help="memory in a job (2GiB for each core)")
    parser.add_argument("--walltime", default="02:00:00", metavar="TIME", help="a job's time limit (02:00:00)")
    parser.add_argument("--partition", metavar="NAME")
    parser.add_argument("--account", metavar="NAME")
    parser.add_argument("--interface", metavar="NAME", help="the nodes' private network interface, such as ib0")
    parser.add_argument("--print-script", action="store_true", help="print the job script, and submit nothing")
    return parser


def workers_in_a_job(arguments: argparse.Namespace) -> int:
    return 1 if arguments.gpu else int(arguments.cores)


def start_scheduler(arguments: argparse.Namespace, security: Security) -> SpecCluster:
    from dask_jobqueue import SLURMCluster

    return SLURMCluster(
        job_name="topictree",
        cores=arguments.cores,
        processes=workers_in_a_job(arguments),
        memory=arguments.memory or f"{2 * arguments.cores}GiB",
        walltime=arguments.walltime,
        queue=arguments.partition,
        account=arguments.account,
        interface=arguments.interface,
        security=security,
        job_extra_directives=["--gres=gpu:1"] if arguments.gpu else None,
        job_script_prologue=[f"export {name}={value}" for name, value in worker_environment().items()],
        # TLS does not cover the status pages.
        scheduler_options={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_extra_args=["--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )


def main() -> int:
    parser = make_parser()
    arguments = parse_with_command(parser)
    if not arguments.print_script:
        require_command(parser, arguments.command)
    if find_spec("dask_jobqueue") is None:
        parser.exit(2, "This needs dask-jobqueue. Run `pip install dask-jobqueue`.\n")
    security = Security()
    if not security.require_encryption:
        parser.exit(
            2,
            "Without TLS, anyone on this cluster could run code as you. "
            "Run `deploy/make-certificate ~/topictree-tls`, and set DASK_CONFIG as it says.\n",
        )
    with start_scheduler(arguments, security) as cluster:
        if arguments.print_script:
            print(cluster.job_script())
            return 0
        cluster.scale(jobs=arguments.jobs)
        print(f"Waiting for Slurm to start {arguments.jobs} jobs. Ctrl-C cancels them.", file=sys.stderr)
        cluster.wait_for_workers(arguments.jobs * workers_in_a_job(arguments))
        return run_topictree(arguments.command, cluster.scheduler_address)


if __name__ == "__main__":
    sys.exit(main())
