"""Runs tests/bench/synthetic.c: its server on the first host, and all its workers on the second."""

import os
from dataclasses import dataclass
from pathlib import Path

from job import Role
from support import ROOT, memory, sidecars

PROGRAM = str(ROOT / "build/release/tests/bench/bench-synthetic")


@dataclass(frozen=True)
class Outcome:
    step_seconds: float
    peaks: list[int]  # of the two sidecars' memory
    cpu_seconds: float  # of both
    logs: list[str]


def cpu_seconds(pid):
    return (
        sum(int(task.read_text().split()[0]) for task in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9
    )


def run(switch, gradpack, workers, steps, shape, pause_ms=0, address=None, measure=None):
    """`address` is where the workers find the server. `measure` is called before anything exits."""
    environment = os.environ | {"DMLC_NUM_WORKER": str(workers), "DMLC_NUM_SERVER": "1"}
    server, roles = switch.hosts[0].address, []
    try:
        for host, role, at in zip(
            switch.hosts, ("server", "workers"), (server, address or server), strict=False
        ):
            command = [
                *host.prefix,
                *gradpack,
                PROGRAM,
                role,
                at,
                *map(str, (workers, steps, shape, pause_ms)),
            ]
            roles.append(Role(role, command, environment))
            roles[-1].next_report()
        served, worked = (role.next_report(600) for role in roles)
        assert served["exact"] and worked["exact"] and worked["agree"]
        pids = [*sidecars(1), *sidecars(2)]
        peaks, seconds = list(map(memory, pids)), sum(map(cpu_seconds, pids))
        if measure:
            measure()
        for role in roles:
            role.resume()
        assert [role.wait() for role in roles] == [0, 0]
        return Outcome(worked["seconds"], peaks, seconds, [role.log for role in roles])
    except Exception as error:
        error.add_note("\n".join(role.log for role in roles))
        raise
    finally:
        for role in roles:
            role.stop()
