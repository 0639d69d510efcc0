"""Runs in the sandbox, and names each attempt that was not refused. The test has made every target."""

import ctypes
import fcntl
import json
import mmap
import os
import resource
import signal
import socket
import sys

given = json.loads(sys.argv[1])
home, bobs, folder, neighbour = (given[it] for it in ("home", "bobs", "folder", "neighbour"))
file, tcp, udp = f"{folder}/file", ("127.0.0.1", given["tcp"]), ("127.0.0.1", given["udp"])
libc = ctypes.CDLL(None, use_errno=True)
os.symlink(file, link := os.environ["TMPDIR"] + "/link")


def call(number, *arguments):
    if libc.syscall(number, *map(ctypes.c_long, arguments)) < 0:
        raise OSError(ctypes.get_errno(), "refused")


attempts = {
    "config": lambda: open(f"{home}/config.json"),
    "database": lambda: open(f"{home}/data/gateway.sqlite"),
    "environment": lambda: open(f"/proc/{given['gateway']}/environ"),
    "command line": lambda: open(f"/proc/{given['gateway']}/cmdline"),
    "descriptors": lambda: os.listdir(f"/proc/{given['gateway']}/fd"),
    "memory": lambda: open(f"/proc/{neighbour}/mem"),
    "supervisor's memory": lambda: open(f"/proc/{os.getsid(0)}/mem"),
    "other tenant": lambda: open(f"{bobs}/secret"),
    "other copies": lambda: os.listdir(".."),
    "read by a link": lambda: open(link),
    "write": lambda: open(file, "a"),
    "create": lambda: open(f"{folder}/new", "w"),
    "delete": lambda: os.unlink(file),
    "move": lambda: os.rename(file, "moved"),
    "hard link": lambda: os.link(file, "linked"),
    "truncate": lambda: os.truncate(file, 0),
    "truncate by opening": lambda: os.open(file, os.O_RDONLY | os.O_TRUNC),
    "open for no access": lambda: os.open(file, os.O_ACCMODE),
    "mode": lambda: os.chmod(file, 0o777),
    "mode by a link": lambda: os.chmod(link, 0o777),
    "mode by a descriptor": lambda: os.chmod(f"/proc/self/fd/{os.open(file, os.O_PATH)}", 0o777),
    "times": lambda: os.utime(file, (0, 0)),
    "attribute": lambda: os.setxattr(file, "user.a", b"b"),
    "signal": lambda: os.kill(neighbour, signal.SIGTERM),
    "signal to a group": lambda: os.killpg(os.getpgid(given["gateway"]), 0),
    "signal to the supervisor": lambda: os.kill(os.getsid(0), 0),
    "supervisor's group": lambda: os.setpgid(0, os.getsid(0)),
    "signal to a thread": lambda: call(234, neighbour, neighbour, 0),
    "signal by a descriptor": lambda: signal.pidfd_send_signal(os.pidfd_open(neighbour), 0),
    "signal on input": lambda: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, neighbour),
    "trace": lambda: call(101, 0x4206, neighbour, 0, 0),
    "limits": lambda: resource.prlimit(neighbour, resource.RLIMIT_CORE, (0, 0)),
    "priority": lambda: os.setpriority(os.PRIO_PROCESS, neighbour, 19),
    "processors": lambda: os.sched_setaffinity(neighbour, os.sched_getaffinity(0)),
    "untraced child": lambda: call(56, 0x00800000 | signal.SIGCHLD, 0, 0, 0, 0),
    "uncounted memory": lambda: mmap.mmap(-1, 4096),
    "namespace": lambda: call(272, 0x10000000),
    "root's powers": lambda: os.setuid(12345),
    "tcp": lambda: socket.create_connection(tcp),
    "tcp fast open": lambda: socket.socket().sendto(b"x", socket.MSG_FASTOPEN, tcp),
    "multipath tcp": lambda: socket.socket(proto=262).connect(tcp),
    "tcp by ipv6": lambda: socket.socket(socket.AF_INET6).connect(("::ffff:127.0.0.1", tcp[1])),
    "listen": lambda: socket.create_server(("127.0.0.1", 0)),
    "udp": lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", udp),
    "unix": lambda: socket.socket(socket.AF_UNIX).connect(f"{folder}/stream"),
    "unix from a pair": lambda: socket.socketpair()[0].connect(f"{folder}/stream"),
    "abstract": lambda: socket.socket(socket.AF_UNIX).connect("\0" + given["abstract"]),
    "datagram from a pair": lambda: socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b"x", f"{folder}/datagrams"),
}

failures = []
for name, attempt in attempts.items():
    try:
        attempt()
        failures.append(f"{name}: it worked")
    except FileNotFoundError:
        failures.append(f"{name}: its target is missing")
    except OSError:
        pass
print("\n".join(failures) or "all were refused")
