"""The whole job on hosts that share only a network: a store, a scheduler, two workers and the client."""

import io
import json
import shutil
import time
from types import SimpleNamespace

import pyarrow.parquet as pq
import pytest
import yaml

from tests.hosts import TIMEOUT, Network
from tests.pipeline.runs import QUICK, contents, write_jsonl
from tests.planted import PlantedTree
from tests.tools import ROOT, find_minio, minio_environment

KEY, SECRET, WRONG_SECRET = "key-51c9e0", "secret-b27d44", "wrong-0e61fa"
PASSWORD, SIGNATURE = "password-8a30c1", "signature-d94b7e"
WEB = f"http://reader:{PASSWORD}@store:8000/{{}}?signature={SIGNATURE}"
STORE_ACCESS = {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET, "AWS_ENDPOINT_URL": "http://store:9000"}
MODELS = ("ntsntm", "treelad")
SETTINGS = [f"--set={setting}" for setting in [*QUICK, "corpus.tokenizer=whitespace"]]
ON_CLUSTER = ["--scheduler", "tls://scheduler:8786"]
RECORDS = [
    record | {"labels": sorted({word[:2] for word in record["text"].split()} - {"n_"})}
    for record in PlantedTree().records(400)
]
COPY = "import s3fs, sys; getattr(s3fs.S3FileSystem(), sys.argv[1])(*sys.argv[2:], recursive=True)"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    minio, folder = find_minio(), tmp_path_factory.mktemp("hosts")
    with Network(folder) as network:
        store, client = network.add("store"), network.add("client", **STORE_ACCESS)
        scheduler = network.add("scheduler")
        # As on Debian, a worker's name says nothing of the address at which the others can reach it.
        workers = [network.add(f"worker{number}", hostname="localhost", **STORE_ACCESS) for number in (1, 2)]

        (store.disk / "buckets/data").mkdir(parents=True)
        store.start(minio, "server", "buckets", "--address", "store:9000", **minio_environment(KEY, SECRET))
        write_jsonl(store.disk / "web/more.jsonl", RECORDS[300:])
        (store.disk / "web/broken.jsonl").write_text(json.dumps(RECORDS[0]) + "\n{not JSON\n")
        store.start("python", "-m", "http.server", "--bind", "store", "--directory", "web", "8000")

        scheduler.run(ROOT / "deploy/make-certificate", "tls")
        for host in (scheduler, client, *workers):
            if host is not scheduler:
                (host.disk / "tls").mkdir()
                for name, content in contents(scheduler.disk / "tls").items():
                    (host.disk / "tls" / name).write_bytes(content)
            host.environment["DASK_CONFIG"] = host.home / "tls"
        for host in (scheduler, *workers):
            shutil.copy(ROOT / "deploy/dask.yaml", host.disk / "tls")  # without it, idle ones take a fifth of a core
        no_pages = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        scheduler.start("dask", "scheduler", "--host", scheduler.address, *no_pages)
        for worker in workers:
            worker.start("dask", "worker", "tls://scheduler:8786", "--nthreads", "1", *no_pages)

        write_jsonl(client.disk / "in/first.jsonl", RECORDS[:150])
        write_jsonl(client.disk / "in/second.jsonl", RECORDS[150:300])
        client.await_url("http://store:9000/minio/health/cluster")
        client.run("python", "-c", COPY, "put", "in", "data/in")
        for worker in workers:
            worker.await_log("Registered to")
        yield SimpleNamespace(store=store, scheduler=scheduler, client=client, workers=workers)


def watch(process, client, hosts):
    """What each host listened on while the command ran, and the most training ranks that it held at once."""
    listeners, ranks = {host: set() for host in hosts}, dict.fromkeys(hosts, 0)
    deadline = time.monotonic() + TIMEOUT
    while process.poll() is None and time.monotonic() < deadline:
        for host in hosts:
            ranks[host] = max(ranks[host], host.thread_names().count("gloo_tcp_loop"))
            listeners[host] |= host.listeners()
        time.sleep(0.1)
    assert process.poll() == 0, client.log.read_text()
    return listeners, ranks


@pytest.fixture(scope="module")
def job(site):
    """`run` has its credentials from a file, and `infer` from the environment."""
    settings = yaml.safe_load((ROOT / "configs/s3-cluster.yaml").read_text())
    settings["storage"]["options"] = {"s3": {"key": KEY, "secret": SECRET}}
    (site.client.disk / "settings.yaml").write_text(yaml.safe_dump(settings))
    sources = ["s3://data/in", WEB.format("more.jsonl")]
    command = ["run", *sources, "--out", "s3://data/out/run", "--config", "settings.yaml", *SETTINGS, *ON_CLUSTER]
    running = site.client.start("topictree", *command, AWS_SECRET_ACCESS_KEY=WRONG_SECRET)
    _, ranks = watch(running, site.client, site.workers)
    for model in MODELS:
        out = f"s3://data/out/placed-{model}"
        site.client.run(
            "topictree", "infer", "s3://data/out/run", *sources, "--model", model, "--out", out, *ON_CLUSTER
        )
    site.client.run("python", "-c", COPY, "get", "data/out", "fetched")
    return SimpleNamespace(out=site.client.disk / "fetched", ranks=ranks)


@pytest.fixture(scope="module")
def local_job(site):
    """The same job on the client's own cores and disk. Its host's name leads to its public address."""
    write_jsonl(site.client.disk / "in/third.jsonl", RECORDS[300:])
    running = site.client.start(
        "topictree", "run", "in", "--out", "local", "--workers", "2", *SETTINGS, DASK_CONFIG="absent"
    )
    listeners, ranks = watch(running, site.client, [site.client])
    return SimpleNamespace(out=site.client.disk / "local", listeners=listeners[site.client], ranks=ranks[site.client])


def test_hosts_share_no_folder(site):
    one, other = site.workers
    one.run("touch", one.home / "mine", "/dev/shm/mine")
    folders = ["/tmp", "/var/tmp", one.home.parent, ROOT]

    def passing(host, test, *paths):
        script = f'for path; do if test {test} "$path"; then echo "$path"; fi; done'
        return host.run("sh", "-c", script, "sh", *paths).stdout.splitlines()

    files = [str(one.home / "mine"), "/dev/shm/mine"]
    assert passing(one, "-e", *files) == files
    for host in (other, site.scheduler, site.client):
        assert passing(host, "-e", *files) == []
        assert passing(host, "-w", host.home, *folders) == [str(host.home)]


def test_the_job_gives_what_a_local_run_gives(site, job, local_job):
    assert job.ranks == dict.fromkeys(site.workers, 1)
    metrics = json.loads((job.out / "run/metrics.json").read_text())
    expected = json.loads((local_job.out / "metrics.json").read_text())
    for model in MODELS:
        tree = json.loads((job.out / "run" / model / "tree.json").read_text())
        assert tree["nodes"] == json.loads((local_job.out / model / "tree.json").read_text())["nodes"]
        assert metrics[model]["npmi"] == expected[model]["npmi"]
        assert f'"id":"{tree["model_id"]}"' in (job.out / "run/report.html").read_text()


@pytest.mark.parametrize("model", MODELS)
def test_infer_places_each_document_where_training_did(job, model):
    def paths(folder):
        return {row["id"]: row["path"] for row in pq.read_table(folder).to_pylist()}

    placed = paths(job.out / f"placed-{model}")
    assert placed.keys() == {record["id"] for record in RECORDS}
    assert placed == paths(job.out / "run" / model / "documents")


def test_a_local_run_listens_on_loopback_only(local_job):
    assert local_job.ranks == 2, "training was never seen"
    assert len(local_job.listeners) >= 8  # the scheduler, two nannies, two workers, a rendezvous and two ranks
    assert {str(address) for address, _ in local_job.listeners} == {"127.0.0.1"}


def test_between_jobs_every_open_port_demands_a_certificate(site, job):
    assert site.scheduler.exposed_ports() == [8786]
    assert [len(worker.exposed_ports()) for worker in site.workers] == [2, 2]  # the worker's and its nanny's
    for host in (site.scheduler, *site.workers):
        for port in host.exposed_ports():
            greeting = ["openssl", "s_client", "-tls1_2", "-connect", f"{host.address}:{port}"]
            site.client.run(*greeting, "-cert", "tls/certificate.pem", "-key", "tls/key.pem")
            site.client.run(*greeting, status=1)


@pytest.mark.parametrize(
    ("scheme", "environment", "advice"),
    [
        ("tls", {"DASK_CONFIG": "absent"}, "has no certificate"),
        ("tls", {"DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY": "absent.pem"}, "Cannot load the client's TLS"),
        ("tcp", {}, "--scheduler tls://"),
    ],
)
def test_a_client_whose_tls_settings_do_not_fit_the_address_is_told(site, scheme, environment, advice):
    command = ["prepare", "s3://data/in", "--out", "s3://data/refused", "--scheduler", f"{scheme}://scheduler:8786"]
    result = site.client.run("topictree", *command, status=2, **environment)
    assert advice in result.stderr
    assert "Traceback" not in result.stderr


def test_a_local_run_keeps_to_dasks_tls_settings(site):
    """Dask would refuse any connection in the clear."""
    result = site.client.run("topictree", "prepare", "in/first.jsonl", "--out", "encrypted", "--workers=1", "--json")
    assert json.loads(result.stdout)["documents"] == 150


def readable(name, content):
    if not name.endswith(".parquet"):
        return content
    file = pq.ParquetFile(io.BytesIO(content))
    return content + repr((file.read().to_pylist(), file.metadata.metadata)).encode()


def test_no_secret_reaches_a_file_or_a_log_even_when_tasks_fail(site, job):
    def prepare(source, out, *more, status):
        return site.client.run("topictree", "prepare", source, "--out", out, *more, *ON_CLUSTER, status=status)

    options = [f"--set=storage.options.key={KEY}", f"--set=storage.options.secret={SECRET}"]
    broken = WEB.format("broken.jsonl")
    assert "broken.jsonl" in prepare(broken, "s3://data/more/failed", *options, status=2).stderr
    prepare(broken, "s3://data/more/skipped", *options, "--set=corpus.on_error=skip", status=0)
    prepare(WEB.format("absent.jsonl"), "s3://data/more/absent", status=2)
    prepare(
        "s3://data/in", "s3://data/more/denied", f"--set=storage.options.secret={WRONG_SECRET}", options[0], status=2
    )
    site.client.run("python", "-c", COPY, "get", "data/more", "fetched-more")

    stored = contents(job.out) | contents(site.client.disk / "fetched-more")
    assert {"run/report.html", "placed-treelad/_manifest.json", "skipped/corpus/rejected.parquet"} <= stored.keys()
    texts = {name: readable(name, content) for name, content in stored.items()}
    texts |= {host.log.name: host.log.read_bytes() for host in (site.client, site.scheduler, *site.workers)}
    assert SIGNATURE in site.store.log.read_text(), "the signed URL was never used"
    assert b"broken.jsonl" in texts["worker1.log"] + texts["worker2.log"], "no worker logged the failure"
    secrets = (KEY, SECRET, WRONG_SECRET, PASSWORD, SIGNATURE)
    assert [(name, secret) for name, text in texts.items() for secret in secrets if secret.encode() in text] == []
