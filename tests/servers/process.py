"""Server processes that cannot outlive the process which started them."""

import contextlib
import os
import signal
import socket
import subprocess
import tempfile
import time
from http.client import HTTPException
from pathlib import Path

from tests.servers.server import LOOPBACK, ServerUnavailable

START_SECONDS = 300

# The server replaces the shell. A watcher beside it reads a pipe that only we hold open, and kills the process group
# when that closes. The kernel closes it however we end, so this also works after SIGKILL, where no handler runs.
TETHER = 'exec 3<&0; (read _ <&3; kill -s KILL 0) & exec "$@" </dev/null 3<&-'
# Removes a folder by the same means. A server that is being killed at that moment may still write, so it tries twice.
SWEEPER = 'exec >/dev/null 2>&1; read _; rm -rf "$1" || { sleep 2; rm -rf "$1"; }'


def is_root():
    return hasattr(os, "geteuid") and os.geteuid() == 0


def unprivileged():
    """Arguments for `subprocess` that drop root, under which the Java servers refuse to run."""
    if not is_root():
        return {}
    import pwd

    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def hand_over(folder):
    """Give a folder to the user that `unprivileged` names."""
    if owner := unprivileged():
        for path in (folder, *folder.rglob("*")):
            os.chown(path, owner["user"], owner["group"])


def free_ports(count):
    with contextlib.ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in listeners]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def wait_until(condition, what, *, seconds=START_SECONDS):
    """Poll `condition`, taking a network error for "not yet"."""
    deadline = time.monotonic() + seconds
    cause = None
    while time.monotonic() < deadline:
        try:
            if condition():
                return
        except (OSError, HTTPException) as error:
            cause = error
        time.sleep(0.1)
    raise ServerUnavailable(f"waited {seconds} s for {what}" + (f" ({cause})" if cause else ""))


@contextlib.contextmanager
def work_folder():
    """A folder for one server's settings, data and log. TMPDIR may be closed to `nobody`, so root does not use it."""
    folder = tempfile.mkdtemp(prefix="hybridsearcher-server-", dir="/tmp" if is_root() else None)
    with subprocess.Popen(["sh", "-c", SWEEPER, "sh", folder], stdin=subprocess.PIPE, start_new_session=True):
        yield Path(folder)


class ServerProcess:
    """One command that can be started, stopped and started again. `ready` says whether it answers."""

    stop_signal = signal.SIGTERM

    def __init__(self, name, command, *, folder, port, ready, env=None, run_as=None):
        self.name = name
        self.log = folder / "server.log"
        self._command = [str(part) for part in command]
        self._options = {"cwd": folder, "env": env, **(run_as or {})}
        self._port = port
        self._ready = ready
        self._child = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *exception):
        self.kill()

    def start(self):
        with self.log.open("ab") as log:
            self._child = subprocess.Popen(
                ["sh", "-c", TETHER, "sh", *self._command],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
                **self._options,
            )
        try:
            wait_until(lambda: self._is_alive() and self._ready(), f"{self.name} to answer")
        except BaseException as error:
            self.kill()
            if isinstance(error, ServerUnavailable):
                raise ServerUnavailable(f"{error}. Its log ends:\n{self.log.read_text()[-3000:]}") from error
            raise

    def stop(self):
        if self._child:
            self._child.send_signal(self.stop_signal)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._child.wait(60)
        self.kill()

    def kill(self):
        if child := self._child:
            self._child = None
            # Closing the pipe would do it too, unless a fork of this process holds a copy.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.stdin.close()
            child.wait()
            # Elasticsearch listens in a child of its launcher, which we cannot wait for.
            wait_until(lambda: not is_listening(self._port), f"{self.name} to free its port", seconds=60)

    def _is_alive(self):
        if (status := self._child.poll()) is not None:
            raise ServerUnavailable(f"{self.name} exited with status {status}")
        return True
