"""Hosts on one machine: network namespaces, each with its own /dev/shm, and no route out."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]


class Unavailable(Exception):
    pass


class Host:
    """A namespace lasts as long as its `holder`, which ends when its input is closed."""

    def __init__(self, holder, address, scratch):
        self.pid, self.address, self.scratch = holder.pid, address, scratch
        self.network = os.readlink(f"/proc/{self.pid}/ns/net")
        assert self.network != os.readlink("/proc/self/ns/net")
        self.enter = ["nsenter", f"--target={self.pid}", "-U", "-n", "-m", "--preserve-credentials"]

    def shell(self, script):
        done = subprocess.run([*self.enter, "sh", "-ec", script], capture_output=True, text=True)
        if done.returncode:
            raise Unavailable(done.stderr.strip())
        return done.stdout

    def zoo(self, *arguments):
        path = os.pathsep.join(filter(None, (str(ROOT), os.environ.get("PYTHONPATH"))))
        return subprocess.Popen(
            [*self.enter, f"--wd={os.getcwd()}", sys.executable, "-m", "zoo", *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1", "TMPDIR": self.scratch},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def processes(self):
        """Those in this host's namespace, which were all started here, but for the holder."""
        found = []
        for pid in set(psutil.pids()) - {self.pid}:
            with suppress(OSError, psutil.Error):
                if os.readlink(f"/proc/{pid}/ns/net") == self.network:
                    found.append(psutil.Process(pid))
        return found

    def kill(self):
        for process in self.processes():
            with suppress(psutil.Error):
                process.kill()


@contextmanager
def hosts():
    """Two hosts, joined by a cable."""
    setup = "mount -t tmpfs shm /dev/shm; ip link set lo up; echo ready; exec cat"
    with ExitStack() as stack:
        found, scratch = [], stack.enter_context(tempfile.TemporaryDirectory())
        for number in range(2):
            # One user namespace owns both, so that it may lay the cable.
            owner = (
                ["nsenter", f"--target={found[0].pid}", "-U", "--preserve-credentials"]
                if found
                else []
            )
            command = [*owner, "unshare", "-nm" if found else "-Urnm", "sh", "-ec", setup]
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            try:
                holder = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
            except OSError as error:
                raise Unavailable(str(error)) from None
            if holder.stdout.readline() != "ready\n":
                raise Unavailable(holder.stderr.read().strip())
            found.append(Host(holder, f"10.77.0.{number + 1}", scratch))
            stack.callback(found[-1].kill)
        found[0].shell(f"ip link add cable type veth peer name cable netns {found[1].pid}")
        for host in found:
            host.shell(f"ip address add {host.address}/24 dev cable; ip link set cable up")
        yield found


def start(pair, *arguments):
    """The same `zoo host` command on every host."""
    addresses = ",".join(host.address for host in pair)
    return [host.zoo("host", *arguments, "--hosts", addresses) for host in pair]


def run(pair, *arguments, timeout=300):
    processes = start(pair, *arguments)
    outputs = [process.communicate(timeout=timeout)[0] for process in processes]
    assert not any(process.returncode for process in processes), "\n---\n".join(outputs)
    return outputs
