import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest

from job import Role
from serving import ORDINARY, Service
from support import QUICK_IMPORT, SANITIZED, sidecars, wait_until
from testbed import Switch


@pytest.fixture(autouse=True)
def clean_sidecars(tmp_path, monkeypatch):
    """After every test, each sidecar has left by itself, and no sanitizer has complained."""
    if not os.environ.get("GRADPACK_ISOLATED"):
        pytest.skip("needs user and network namespaces, which tests/run could not make here")
    for variable in ("ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"):
        monkeypatch.setenv(variable, f"log_path={tmp_path}/sanitizer")
    monkeypatch.setenv("PYTHONPATH", QUICK_IMPORT)
    monkeypatch.setenv("SETUPTOOLS_USE_DISTUTILS", "stdlib")  # it is imported sooner
    yield
    try:
        wait_until(lambda: not sidecars(), "the sidecars to exit")
    finally:
        for pid in sidecars():
            os.kill(pid, signal.SIGKILL)
    assert not "".join(report.read_text() for report in tmp_path.glob("sanitizer.*"))


@pytest.fixture
def switch(clean_sidecars):
    network = Switch()
    yield network
    with contextlib.suppress(AssertionError):  # sidecars need the network to take leave of each other
        wait_until(lambda: not sidecars(), "the sidecars to exit")
    network.close()


@pytest.fixture
def serve(switch):
    """Starts `gradpack serve` on host 1, 2 or 3. Unless the test has ended it, it must drain cleanly."""
    services = []

    def serve(host, *options, **how):
        services.append(Service(switch.hosts[host - 1], *options, **how))
        return services[-1]

    yield serve
    running = [service for service in services if service.process.poll() is None]
    for service in running:
        service.process.terminate()
    try:
        assert [service.wait(15) for service in running] == [0] * len(running)
    finally:
        for service in services:
            print(f"--- {service.name} ---\n{service.log}")
            service.stop()


PRELUDE = """
import errno, hashlib, json, os, random, socket, struct, sys, threading, time

def report(**fields):
    print(json.dumps(fields), flush=True)

def listen(port=7000, host=""):
    both = not host and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both else socket.AF_INET
    listener = socket.create_server((host, port), family=family, dualstack_ipv6=both)
    report(listening=True)
    return listener

def read_all(connection):
    return b"".join(iter(lambda: connection.recv(1 << 20), b""))

def echo(connection):
    with connection:
        while data := connection.recv(65536):
            connection.sendall(data)

def serve_echo(listener):
    while True:
        threading.Thread(target=echo, args=(listener.accept()[0],), daemon=True).start()

def zmtp(flags, body):
    return struct.pack(">BQ", flags | 2, len(body)) + body

PS_SERVER_GREETING = b"\\xff" + bytes(8) + b"\\x7f\\3\\0NULL" + bytes(48)
PS_SERVER_GREETING += zmtp(4, b"\\5READY\\10Identity\\0\\0\\0\\3ps8")
"""


@pytest.fixture
def start(switch):
    """Runs Python code on host 1, 2 or 3, under `gradpack run` unless told otherwise."""
    roles = []

    def start(host, code, *settings, gradpack=SANITIZED, environment=None):
        prefix = (
            [gradpack, "run", *(f"--set={setting}" for setting in settings), "--"] if gradpack else ORDINARY
        )
        python = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        command = [*switch.hosts[host - 1].prefix, *prefix, *python]
        roles.append(Role(f"program on host {host}", command, {**os.environ, **(environment or {})}))
        return roles[-1]

    yield start
    for role in roles:
        role.process.terminate()
    for role in roles:
        try:
            role.process.wait(10)
        except subprocess.TimeoutExpired:
            print(f"the {role.name} ignored SIGTERM")
        print(f"--- {role.name} ---\n{role.log}")
        role.stop()
