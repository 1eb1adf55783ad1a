"""Jobs far larger than usual, and a long run. tests/run bench has their times."""

import pytest

import faults
import synthetic
from support import LINK_PORT, RELEASE, descriptors, memory, saving, sidecars, wait_until

RUN = [RELEASE, "run"]


@pytest.mark.parametrize(
    ("usual", "tenfold"),
    [((6, "200000x1"), (64, "200000x1")), ((2, "2100x1000"), (2, "2100x10000"))],
    ids=["64 workers", "10000 keys"],
)
def test_a_tenfold_job_is_packed_and_takes_at_most_tenfold_memory(switch, usual, tenfold):
    small, large = (synthetic.run(switch, RUN, workers, 8, shape) for workers, shape in (usual, tenfold))
    print(f"peaks of {small.peaks} and {large.peaks} bytes")
    assert all(large <= 10 * small for small, large in zip(small.peaks, large.peaks, strict=True))
    assert all(
        saving(log) > 1.8 and "warning" not in log for log in large.logs
    )  # half of the steps are exact


def test_a_tensor_of_over_4_gib_reaches_a_slow_reader_whole_in_little_memory(switch):
    outcome = synthetic.run(
        switch, [*RUN, "--set=state.memory=64MB"], 1, 1, f"{2**30 + 12345}x1", pause_ms=50
    )
    assert max(outcome.peaks) < 64e6 + 32e6
    assert "sent 4.3 GB" in outcome.logs[0] and "received 4.3 GB" in outcome.logs[0]


SOAK = """
def connect():
    return socket.create_connection(("10.77.0.1", 7000))
links, count = [connect() for _ in range(20)], 0
while input() == "":
    for c in links:
        for number in range(count, count + 100):
            c.send(b"%63d\\n" % number)
    report()
    for c in links:
        assert c.recv(6400, socket.MSG_WAITALL) == b"".join(b"%63d\\n" % n for n in range(count, count + 100))
    count += 100
    input()
    for _ in range(20):
        with connect() as c:
            c.shutdown(socket.SHUT_WR)
            assert c.recv(1) == b""
    report(messages=count * len(links))
"""


def test_a_million_messages_and_ten_thousand_reconnects_leave_memory_and_descriptors_flat(start):
    """Both kinds of reconnect: of a link under its connection, and of the program."""
    start(1, "serve_echo(listen())", gradpack=RELEASE).next_report()
    client = start(2, SOAK, "link.require=true", gradpack=RELEASE)

    def soak(rounds):
        cuts = 0
        for number in range(rounds):
            client.resume()
            client.next_report()
            cuts += faults.reset(1 + number % 2, LINK_PORT)
            client.resume()
            messages = client.next_report()["messages"]
        return cuts, messages

    soak(30)
    early = {pid: (memory(pid, "VmRSS"), descriptors(pid)) for pid in sidecars()}
    cuts, messages = soak(520)
    assert cuts >= 10000 and messages > 1000000
    for pid, (resident, files) in early.items():
        print(f"from {resident} to {memory(pid, 'VmRSS')} bytes")
        assert memory(pid, "VmRSS") - resident < 1e6
        wait_until(lambda pid=pid, files=files: descriptors(pid) <= files, "the descriptors to close")
