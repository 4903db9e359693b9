"""Several hosts on one Linux machine, joined by a bridge that leads nowhere else.

Each has its own network, processes and home folder, and can write nowhere else. The namespaces have no names, and
last only while a pipe from this process is open, so nothing is left behind even if it is killed.
"""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from ipaddress import ip_address
from pathlib import Path

import pytest

from tests.tools import ROOT, unavailable

TIMEOUT = 900
_PATH = f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin"
_NAMESPACES = ["unshare", "--net", "--uts", "--mount", "--propagation=private", "--pid", "--fork", "--mount-proc"]
_ENTERED = {"net": "net", "uts": "uts", "mount": "mnt", "pid": "pid_for_children"}
_BOOT = """
set -e
folder=$1
echo "$2" > /proc/sys/kernel/hostname
ip link set lo up
mount --bind "$folder/names" /etc/hosts
findmnt --list --noheadings --output TARGET --options rw | grep -Ev '^/(proc|sys|dev)(/|$)' |
    while read -r point; do mount -o remount,bind,ro "$point"; done
mount -t tmpfs private /dev/shm
mount -t tmpfs private "$folder/home"
cp -a "$folder/installed" "$folder/home"
echo ready
exec cat
"""
_AWAIT_URL = """
import sys, time, urllib.request
for _ in range(600):
    try:
        sys.exit(urllib.request.urlopen(sys.argv[1], timeout=10).close())
    except OSError:
        time.sleep(0.2)
sys.exit(f"{sys.argv[1]} does not answer.")
"""


class Network(ExitStack):
    def __init__(self, folder):
        super().__init__()
        _require_namespaces()
        self.folder, self.home, self._size = folder, folder / "home", 0
        self.started = []
        self.callback(lambda: [process.wait(TIMEOUT) for process in self.started])  # last, when the hosts are gone
        self.home.mkdir()
        (folder / "names").write_text("127.0.0.1 localhost\n")
        # numba keeps its kernels beside the source, so each host gets a copy that it can write to.
        shutil.copytree(ROOT / "topictree", folder / "installed/topictree")
        self._switch = self._boot("switch")
        _ip(self._switch, "link add bridge0 type bridge", "link set bridge0 up")

    def add(self, name, hostname=None, **environment):
        self._size += 1
        address, holder = f"192.0.2.{self._size}", self._boot(hostname or name)
        _ip(
            self._switch,
            f"link add port{self._size} type veth peer name eth0 netns {holder}",
            f"link set port{self._size} master bridge0 up",
        )
        _ip(holder, f"address add {address}/24 dev eth0", "link set eth0 up")
        with (self.folder / "names").open("a") as names:
            names.write(f"{address} {name}\n")
        return Host(self, name, address, holder, environment)

    def _boot(self, hostname):
        """When `cat` ends, the kernel ends every other process on its host."""
        command = [*_NAMESPACES, "sh", "-c", _BOOT, "boot", self.folder, hostname]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env={"PATH": _PATH})
        self.enter_context(holder)
        assert holder.stdout.readline() == b"ready\n", f"{hostname} did not start"
        return holder.pid


class Host:
    def __init__(self, network, name, address, holder, environment):
        self.name, self.address, self.home = name, address, network.home
        self._network, self._proc = network, Path(f"/proc/{holder}")
        self.disk = self._proc / "root" / self.home.relative_to("/")
        """Its home folder, as the test can reach it."""
        self.log = network.folder / f"{name}.log"
        """All that its programs have printed."""
        self.log.touch()
        self.environment = {
            "PATH": _PATH,
            "HOME": self.home,
            "TMPDIR": self.home,
            "PYTHONPATH": self.home / "installed",
            "PYTHONUNBUFFERED": "1",
            "LANG": "C.UTF-8",
            "AWS_EC2_METADATA_DISABLED": "true",
            **environment,
        }

    def start(self, *command, **environment):
        with self.log.open("ab") as log:
            process = subprocess.Popen(
                self._inside(command, environment), stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        self._network.started.append(process)
        return process

    def run(self, *command, status=0, **environment):
        inside = self._inside(command, environment)
        result = subprocess.run(inside, input="", capture_output=True, errors="replace", timeout=TIMEOUT, check=False)
        with self.log.open("a") as log:
            log.write(result.stdout + result.stderr)
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def await_url(self, url):
        self.run("python", "-c", _AWAIT_URL, url)

    def await_log(self, text, times=1):
        deadline = time.monotonic() + TIMEOUT / 3
        while self.log.read_text().count(text) < times:
            if time.monotonic() > deadline or "Traceback" in self.log.read_text():
                pytest.fail(f"{self.name} did not print {text!r}:\n{self.log.read_text()}")
            time.sleep(0.1)

    def listeners(self):
        """The address and port of each socket that awaits callers, whichever process has it."""
        found = set()
        for table, waiting in (("tcp", "0A"), ("tcp6", "0A"), ("udp", "07"), ("udp6", "07")):
            file = self._proc / "net" / table
            for line in file.read_text().splitlines()[1:] if file.exists() else []:
                _, local, _, state, *_ = line.split()
                if state == waiting:
                    found.add(_decoded(local))
        return found

    def exposed_ports(self):
        return sorted({port for address, port in self.listeners() if not address.is_loopback})

    def thread_names(self):
        names = []
        with suppress(OSError):  # a process ended meanwhile
            names += (file.read_text().strip() for file in (self._proc / "root/proc").glob("[0-9]*/task/*/comm"))
        return names

    def _inside(self, command, environment):
        entered = [f"--{kind}={self._proc}/ns/{file}" for kind, file in _ENTERED.items()]
        variables = [f"{name}={value}" for name, value in (self.environment | environment).items()]
        nsenter, env = (shutil.which(program, path=_PATH) for program in ("nsenter", "env"))
        return [nsenter, *entered, env, "-i", "-C", self.home, *variables, *command]


def _decoded(endpoint):
    """/proc writes an address as 32-bit words in the machine's byte order."""
    words, port = endpoint.split(":")
    packed = b"".join(int(words[i : i + 8], 16).to_bytes(4, sys.byteorder) for i in range(0, len(words), 8))
    return ip_address(packed), int(port, 16)


def _ip(holder, *commands):
    script = "\n".join(commands).encode()
    subprocess.run(
        ["nsenter", "-t", str(holder), "--net", "ip", "-batch", "-"], input=script, env={"PATH": _PATH}, check=True
    )


def _require_namespaces():
    if sys.platform != "linux":
        unavailable("HOSTS", "Test hosts need Linux's namespaces.")
    for program in ("ip", "unshare", "nsenter", "findmnt", "mount", "openssl"):
        if shutil.which(program, path=_PATH) is None:
            unavailable("HOSTS", f"Test hosts need {program}. Install iproute2, util-linux, mount and openssl.")
    if subprocess.run([*_NAMESPACES, "true"], env={"PATH": _PATH}, capture_output=True, check=False).returncode:
        unavailable("HOSTS", "Test hosts need the right to make namespaces. Run the tests as root.")
