"""Several hosts and accounts on this machine, for the tests and the benchmark. All of it needs root.

A host is a set of network, mount and host-name namespaces, held by one process. Its network is joined only to the
other hosts', and nothing of it outlasts that process.
"""

import contextlib
import pwd
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path

#: Each host has its own of these. All other folders are shared, as over NFS.
PRIVATE = ("/var/lib", "/var/tmp", "/mnt")


@contextlib.contextmanager
def new_account(role: str) -> Iterator[pwd.struct_passwd]:
    """An ordinary account with a group of its own, which is removed afterwards."""
    name = f"hdl-{role}-{secrets.token_hex(3)}"
    subprocess.run(["useradd", "--no-create-home", "--no-log-init", "--user-group", name], check=True)
    try:
        yield pwd.getpwnam(name)
    finally:
        subprocess.run(["userdel", "--force", name], check=True, capture_output=True)


class Host:
    def __init__(self, name: str, address: str) -> None:
        self.name, self.address = name, address
        # It ends when its input closes, however this process ends.
        command = ["unshare", "--net", "--mount", "--uts", "sh", "-c", "echo; exec cat"]
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self._holder.stdout is not None
        if not self._holder.stdout.readline():
            raise OSError("cannot make namespaces")
        self.pid = self._holder.pid
        #: The words that run a command on this host.
        self.enter = ("nsenter", f"--target={self.pid}", "--net", "--mount", "--uts")

    def sh(self, script: str) -> str:
        return subprocess.run([*self.enter, "sh", "-ec", script], check=True, stdout=subprocess.PIPE, text=True).stdout

    def path(self, path: str) -> Path:
        """How this process reaches one of the host's own files."""
        return Path(f"/proc/{self.pid}/root{path}")

    def close(self) -> None:
        self._holder.communicate()


class Network(contextlib.ExitStack):
    def __init__(self, folder: Path) -> None:
        """Keeps the hosts' private folders in `folder`."""
        super().__init__()
        self.hosts: list[Host] = []
        self._folder = folder
        self._switch = self.enter_context(contextlib.closing(Host("switch", "")))
        self._switch.sh("ip link add name switch type bridge; ip link set dev switch up")

    def add(self, name: str) -> Host:
        number = len(self.hosts) + 1
        host = self.enter_context(contextlib.closing(Host(name, f"10.77.0.{number}")))
        self.hosts.append(host)
        self._switch.sh(
            f"ip link add name port{number} type veth peer name eth0 netns {host.pid}\n"
            f"ip link set dev port{number} master switch up"
        )
        steps = [f"hostname {name}", "ip link set dev lo up", f"ip address add {host.address}/24 dev eth0"]
        for private in PRIVATE:
            own = self._folder / name / private.strip("/")
            own.mkdir(parents=True)
            own.chmod(0o755 if private == "/var/lib" else 0o1777)
            steps.append(f"mount --bind {own} {private}")
        host.sh("\n".join([*steps, "ip link set dev eth0 up"]))
        return host
