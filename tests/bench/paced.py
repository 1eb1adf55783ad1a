"""Jobs that take one step when they are told to, so that the ways can take turns."""

import os
import sys
import time

from job import TRAIN, WARM_STEPS, Job, Role
from synthetic import PROGRAM

MOST_STEPS = 1000


class Paced:
    def __init__(self, way, roles, workers):
        self.way, self.roles, self.workers = way, roles, workers
        for worker in workers:
            worker.next_report()
        for _ in range(WARM_STEPS):
            self.step()
        way.find_processes()

    def step(self):
        for worker in self.workers:
            worker.resume()
        return max(worker.next_report()["seconds"] for worker in self.workers)

    def close(self):
        for role in self.roles:
            role.stop()
        self.way.close()


def reference(switch, way):
    server, *hosts = switch.hosts
    job = Job(server, way.gradpack, len(hosts), port=way.port)
    job.start("scheduler", server)
    job.environment["PORT"] = str(way.port + 1)
    job.start("server", server)
    job.environment["PORT"] = str(way.port + 2)
    options = [f"--steps={MOST_STEPS}", *["--two-bit"] * (way.name == "MXNet 2-bit")]
    options += ["--pause-at", *map(str, range(MOST_STEPS))]
    return Paced(way, job.roles, [job.start("worker", host, TRAIN, *options) for host in hosts])


def pair(switch, way, server, client, **variables):
    """A server on the first host, and its client on the second."""
    environment, roles = os.environ | {"PORT": str(way.port), **variables}, []
    for host, command in zip(switch.hosts, (server, client), strict=False):
        roles.append(Role(way.name, [*host.prefix, *way.gradpack, *command], environment))
        if len(roles) == 1:
            roles[0].next_report()
            time.sleep(0.1)
    return Paced(way, roles, roles[1:])


def synthetic(switch, way, workers, shape):
    server, client = (
        [PROGRAM, role, switch.hosts[0].address, str(workers), "0", shape] for role in ("server", "workers")
    )
    return pair(switch, way, server, client, DMLC_NUM_WORKER=str(workers), DMLC_NUM_SERVER="1")


STREAM = """
import os, socket, sys, time
role, size, count, port = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), int(os.environ["PORT"])
data = bytearray(os.urandom(size))
listener = role == "server" and socket.create_server(("", port))
print("{}", flush=True)
c = listener.accept()[0] if listener else socket.create_connection(("10.77.0.1", port))
c.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
while listener:
    if not all(c.recv_into(data, size, socket.MSG_WAITALL) for _ in range(count)):
        sys.exit()
    c.send(b".")
while sys.stdin.readline():
    start = time.perf_counter()
    for _ in range(1 if count > 1 else 200):
        for _ in range(count):
            c.sendall(data)
        c.recv(1)
    print('{"seconds": %.9f}' % ((time.perf_counter() - start) / (1 if count > 1 else 200)), flush=True)
"""


def stream(switch, way, size, count):
    """A step sends so many random messages, and waits for a byte. With one, it is the mean of 200."""
    server, client = (
        [sys.executable, "-c", STREAM, role, str(size), str(count)] for role in ("server", "client")
    )
    return pair(switch, way, server, client)
