"""Real verbs, on soft-RoCE. `tests/run rdma` runs this in a guest, whose two devices stand for two nodes."""

import functools
import os
import re
import socket
import subprocess
import time
from pathlib import Path

import pytest

import byteps_job
from byteps_job import LINK_PORT, OVER_VERBS, BytePS
from job import Role
from support import RELEASE, ROOT, SANITIZED, wait_until
from testbed import Host, shell

pytestmark = pytest.mark.skipif(os.environ.get("GRADPACK_ISOLATED") != "guest", reason="needs tests/run rdma")

PATIENT = ("link.peers=192.0.2.0/24", "link.connect_timeout=30s")
ONE, TWO = (Host(a, settings=(f"link.address={a}", *PATIENT)) for a in ("192.0.2.1", "192.0.2.2"))
RDMA = "link.transport=rdma"
MUST = "rdma.require=true"
LOW_MEMLOCK = ("prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock")
MODULE = str(ROOT / "build/sanitized/lib/gradpack/libgradpack-verbs.so")


def command(*settings, gradpack=SANITIZED):
    return [gradpack, "run", *(f"--set={setting}" for setting in settings)]


def roce_bytes():
    """Only what passes between the two devices: a job's traffic with its sidecar stays within one."""
    return sum(int(Path(f"/sys/class/net/rdma{i}/statistics/tx_bytes").read_text()) for i in (0, 1))


def tcp_link_bytes():
    sockets = shell(f"ss -Htin ( sport :{LINK_PORT} or dport :{LINK_PORT} )")
    return sum(map(int, re.findall(r"bytes_received:(\d+)", sockets)))


def link_bytes():
    return roce_bytes() + tcp_link_bytes()


def without_signs_of_life():
    """A count that stands still while the job does, or a slower guest would seem to save less."""

    @functools.cache
    def idle_rate():
        began, before = time.monotonic(), link_bytes()
        time.sleep(4)  # two rounds of probes
        rate = (link_bytes() - before) / (time.monotonic() - began)
        print(f"idle links carry {rate:.0f} B/s")
        assert rate < 8000
        return rate

    def count():
        rate = idle_rate()  # first measured in the job's first pause
        return link_bytes() - rate * time.monotonic()

    return count


def run(verbs, link, *settings, environment=None, gradpack=SANITIZED, workers=(TWO, TWO), traffic=link_bytes):
    start = roce_bytes()
    outcome = byteps_job.run(
        [ONE],
        workers,
        command(*((RDMA, MUST) if link == "rdma" else ()), *settings, gradpack=gradpack),
        traffic,
        (OVER_VERBS if verbs else {}) | (environment or {}),
        values=160000,
        steps=3,
    )
    assert "warning" not in outcome.log
    assert (roce_bytes() - start > 100000) == (link == "rdma")
    return outcome


@functools.cache
def over_sockets():
    return run(False, "tcp", gradpack=RELEASE)


@pytest.mark.parametrize(("verbs", "link"), [(False, "rdma"), (True, "tcp"), (True, "rdma")])
def test_lossy_sums_agree_and_are_as_close_as_over_sockets(verbs, link):
    outcome = run(verbs, link, traffic=without_signs_of_life())
    assert outcome.saving >= 13
    assert 0.1 < outcome.error == pytest.approx(over_sockets().error, rel=0.02)


@pytest.mark.parametrize(("verbs", "link"), [(False, "rdma"), (True, "tcp"), (True, "rdma")])
def test_lossless_sums_are_exact(verbs, link):
    assert run(verbs, link, "codec.preset=lossless", gradpack=RELEASE).error == 0


def test_a_worker_may_share_the_server_s_node():
    assert 0.05 < run(True, "rdma", gradpack=RELEASE, workers=(ONE, TWO)).error < over_sockets().error


def test_a_job_that_cannot_be_pinned_fails_on_every_node_and_says_why():
    with BytePS(ONE, command("rdma.memory=8MiB", gradpack=RELEASE), OVER_VERBS, workers=1) as job:
        (worker,) = job.start_all([ONE], [TWO], "3000000", "1")
        assert [role.wait() for role in job.roles] == [125] * 3
        assert "than rdma.memory allows" in worker.log and "lost the link to" in job.roles[1].log


@pytest.fixture
def start():
    roles = []

    def start(host, program, *settings, prefix=(), environment=None):
        line = [*prefix, *command(*host.settings, *settings), "--", "bash", "-ec", program]
        roles.append(Role(f"program on {host.address}", line, os.environ | (environment or {})))
        return roles[-1]

    yield start
    for role in roles:
        print(f"--- {role.name} ---\n{role.log}")
        role.process.terminate()
        role.wait()
        role.stop()


def test_other_users_of_rdma_in_the_job_are_left_alone(start):
    job = OVER_VERBS | {"DMLC_PS_ROOT_PORT": "9091"}
    before = roce_bytes()
    server = start(TWO, "rping -s -a 192.0.2.2 -C 20 -S 20000 -V", environment=job)
    wait_until(lambda: "LISTEN" in shell("rdma resource show cm_id"), "rping to listen", 60)
    client = start(ONE, "rping -c -I 192.0.2.1 -a 192.0.2.2 -C 20 -S 20000 -V", environment=job)
    assert client.wait() == server.wait() == 0
    assert roce_bytes() - before > 800000 and "warning" not in client.log + server.log


SINK = """exec /usr/bin/python3 -Sc 'import socket
s = socket.create_server(("", 7000)); print("{}", flush=True)
print("{\\"got\\": %d}" % len(s.accept()[0].makefile("rb").read()))'"""
SOURCE = "head -c 300000 /dev/urandom >/dev/tcp/192.0.2.2/7000"


@pytest.mark.parametrize(
    ("near", "far", "cause"),
    [(LOW_MEMLOCK, (), "memlock limit is 64 KiB"), ((), LOW_MEMLOCK, "peer refused RDMA")],
)
def test_a_link_that_cannot_be_pinned_falls_back_to_tcp_and_says_how_to_cure_it(start, near, far, cause):
    sink = start(TWO, SINK, RDMA, prefix=far)
    sink.next_report()
    source = start(ONE, SOURCE, RDMA, prefix=near)
    assert sink.next_report() == {"got": 300000} and source.wait() == 0
    assert re.search(f"no RDMA link to 192.0.2.2: .*{cause}.* Using TCP", source.log)
    assert "ulimit -l unlimited" in (source if near else sink).log


def test_tls_runs_over_an_rdma_link(start, tmp_path):
    shell(f"{RELEASE} keygen {tmp_path}/key")
    settings, before = (RDMA, MUST, f"tls.key_file={tmp_path}/key"), roce_bytes()
    sink = start(TWO, SINK, *settings)
    sink.next_report()
    source = start(ONE, SOURCE, *settings)
    assert sink.next_report() == {"got": 300000} and source.wait() == 0
    assert roce_bytes() - before > 300000 and "over RDMA, with TLS" in source.log


def test_an_rdma_link_resumes_over_rdma_after_a_black_hole(start):
    sink = start(TWO, SINK, RDMA, MUST)
    sink.next_report()
    half = "head -c 300000 /dev/urandom"
    source = start(
        ONE,
        f"exec 3>/dev/tcp/192.0.2.2/7000; echo {{}}; read -r; {half} >&3; read -r; {half} >&3",
        RDMA,
        MUST,
    )
    source.next_report()
    hole = "table ip t { chain c { type filter hook input priority 0; udp dport 4791 drop; }; }"
    subprocess.run(["nft", hole], check=True)
    source.resume()
    time.sleep(8)
    shell("nft delete table ip t")
    before = roce_bytes()
    source.resume()
    assert sink.next_report() == {"got": 600000} and source.wait() == 0
    assert roce_bytes() - before > 600000 and "links resumed" in source.log


def test_a_link_that_must_use_rdma_and_cannot_fails_the_job(start):
    start(TWO, SINK).next_report()
    source = start(ONE, SOURCE + " || sleep 60", RDMA, MUST)
    assert source.wait() == 125 and "rdma.require is set" in source.log


@pytest.mark.parametrize("required", [False, True])
def test_a_peer_that_is_leaving_is_no_failure_of_rdma(start, required):
    """It takes the first TCP connection to the link port, and is then gone."""
    with socket.create_server(("192.0.2.2", 28470)) as leaving:
        source = start(ONE, f"if {SOURCE}; then exit 1; fi", RDMA, f"rdma.require={required}")
        leaving.accept()[0].close()
    assert source.wait() == 0 and "RDMA link" not in source.log


@pytest.mark.parametrize("program", ["guest-ingress", "unit-stream"])
def test_the_c_suites_pass(program):
    assert subprocess.run([ROOT / "build/sanitized/tests" / program, MODULE], check=False).returncode == 0
    wait_until(lambda: "rxe1/1 state ACTIVE" in shell("rdma link"), "the removed device to return", 60)


def test_a_removed_device_ends_the_job_on_every_node():
    with BytePS(ONE, command(RDMA, MUST, "link.dead_timeout=10s"), workers=1) as job:
        (worker,) = job.start_all([ONE], [TWO], "5000", "1")
        worker.next_report()
        began = time.monotonic()
        with subprocess.Popen(["rdma", "link", "delete", "rxe1"]):
            assert [role.wait(30) for role in job.roles] == [125] * 3
        print(f"all had ended after {time.monotonic() - began:.1f} s")
        shell("rdma link add rxe1 type rxe netdev rdma1")
        assert "lost the link to 192.0.2.1 (No such device, and it did not resume" in worker.log
