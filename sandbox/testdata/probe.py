"""A handler that tries each of its arguments, "VERB:SUBJECT", and answers with "ok" or an errno for each."""

import errno
import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path


def send(family: socket.AddressFamily, kind: socket.SocketKind, address: str | tuple[str, int]) -> None:
    with socket.socket(family, kind) as s:
        s.connect(address)
        s.send(b"hello")


def pair(path: str) -> None:
    for s in socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM):
        s.sendto(b"hello", path)


def thread(_: str) -> None:
    t = threading.Thread(target=os.getpid)
    t.start()
    t.join()


def is_open(fd: int) -> bool:
    try:
        os.fstat(fd)
    except OSError:
        return False
    return True


def setuid(path: str) -> None:
    Path(path).write_text("x")
    os.chmod(path, 0o4755)


def startup_environment(_: str) -> list[str]:
    """Python adds to os.environ by itself, so this asks the kernel."""
    return sorted(pair.split("=")[0] for pair in Path("/proc/self/environ").read_text().split("\0") if pair)


VERBS: dict[str, Callable[[str], object]] = {
    "read": lambda path: Path(path).read_bytes(),
    "list": lambda path: tuple(os.listdir(path)),
    "names": lambda path: sorted(os.listdir(path)),
    "write": lambda path: Path(path).write_text("written"),
    "truncate": lambda path: os.truncate(path, 0),
    "remove": os.unlink,
    "rename": lambda path: os.rename(path, path + ".aside"),
    "chmod": lambda path: os.chmod(path, os.stat(path).st_mode & 0o777),
    "setuid": setuid,
    "symlink": lambda path: os.symlink("/etc/passwd", path),
    "hardlink": lambda paths: os.link(paths.split(",")[0], paths.split(",")[1]),
    "fifo": os.mkfifo,
    "tcp": lambda port: send(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", int(port))),
    "udp": lambda port: send(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", int(port))),
    "unix": lambda path: send(socket.AF_UNIX, socket.SOCK_STREAM, path.replace("@", "\0")),
    "pair": pair,
    "spawn": lambda path: subprocess.run([path], check=True),
    "child-reads": lambda path: [str(subprocess.run(["/usr/bin/cat", path], capture_output=True).returncode)],
    "exec": lambda path: os.execv(path, [path]),
    "thread": thread,
    "env": startup_environment,
    "fds": lambda _: [str(fd) for fd in range(256) if is_open(fd)],
}


def attempt(argument: str) -> str:
    verb, _, subject = argument.partition(":")
    try:
        result = VERBS[verb](subject)
    except OSError as error:
        return errno.errorcode[error.errno or 0]
    return ",".join(result) if isinstance(result, list) else "ok"


json.dump({"ok": True, "value": " ".join(attempt(argument) for argument in sys.argv[1:])}, sys.stdout)
