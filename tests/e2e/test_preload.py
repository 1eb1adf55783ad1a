"""The preloaded library, inside whatever a job may start."""

import subprocess

import pytest

from serving import on
from support import ROOT, SANITIZED


@pytest.fixture
def run(switch, start):
    start(1, "serve_echo(listen())").next_report()
    return lambda *command: on(switch.hosts[1], SANITIZED, "run", "--set=link.require=true", "--", *command)


def test_threads_forks_signals_and_cancellation_leak_nothing(run):
    result = run(ROOT / "build/sanitized/tests/unruly", "10.77.0.1", "7000")
    assert result.returncode == 0 and "warning" not in result.stderr, result
    assert '"leaked": 0' in result.stdout and "sent 180 B" in result.stderr  # 20 of its calls are in handlers


CALL = "exec 3<>/dev/tcp/10.77.0.1/7000; echo ping >&3; head -1 <&3"


@pytest.mark.parametrize(
    "wrapper",
    [
        '"$@"',
        '("$@" &) | cat',
        'exec setsid --wait nohup "$@"',
        'exec <&- 2>&-; "$@"',
        'echo | xargs "$@"',
        'cd /; ulimit -n 8; "$@"',
    ],
)
def test_a_shell_s_children_are_captured(run, wrapper):
    result = run("sh", "-c", wrapper, "-", "bash", "-c", CALL)
    assert result.stdout == "ping\n" and "sent 5 B" in result.stderr


@pytest.mark.parametrize("wrapper", [["env", "-i"], ["env", "GRADPACK_TICKET=junk"]])
def test_a_child_that_loses_its_environment_works_and_the_summary_says_why_nothing_was_saved(run, wrapper):
    result = run(*wrapper, "bash", "-c", CALL)
    assert result.stdout == "ping\n" and "no TCP connection was captured" in result.stderr


def test_a_static_program_works_and_its_user_is_told(run, tmp_path, monkeypatch):
    subprocess.run(
        ["gcc", "-static", "-D_GNU_SOURCE", "-o", tmp_path / "static", ROOT / "tests/e2e/unruly.c"],
        check=True,
    )
    (tmp_path / "script").write_text(f"#! {tmp_path}/static 10.77.0.1\n")
    (tmp_path / "script").chmod(0o755)
    monkeypatch.setenv("PATH", f"/none::{tmp_path}", prepend=":")
    result = run("static", "10.77.0.1", "7000")
    assert result.returncode == 0 and "warning: 'static' is linked statically" in result.stderr
    assert "is linked statically" in run(tmp_path / "script").stderr
    assert "warning" not in run("true").stderr
