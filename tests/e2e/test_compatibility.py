"""What an earlier release wrote must still be accepted. The files in tests/kept never change."""

import hashlib
import subprocess

from support import LINK_PORT, ROOT, SANITIZED

KEPT = ROOT / "tests/kept"


def test_a_recorded_link_delivers_the_same_bytes(start, tmp_path):
    """The recording is of the stream in test_link.py: every method, codec and coder, in two types."""
    program = start(1, f"open('{tmp_path}/delivered', 'wb').write(read_all(listen().accept()[0]))")
    program.next_report()
    player = f"""
        c = socket.create_connection(("10.77.0.1", {LINK_PORT}))
        c.sendall(open("{KEPT}/link-1.bin", "rb").read())
        c.shutdown(socket.SHUT_WR)
        read_all(c)"""
    start(2, player, gradpack=None)
    assert program.wait() == 0 and "lost" not in program.log
    delivered = hashlib.sha256((tmp_path / "delivered").read_bytes()).hexdigest()
    assert delivered == (KEPT / "link-1.sha256").read_text().strip()


def test_a_config_file_with_every_key_means_the_same():
    def settings(text):
        section, found = "", set()
        for line in filter(None, (line.split("#")[0].strip() for line in text.splitlines())):
            section = line if line.startswith("[") else section
            found.add((section, line))
        return found

    command = [SANITIZED, "check", "--config", KEPT / "config-1.ini", "--host", "10.3.0.7"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert settings((KEPT / "config-1.checked.ini").read_text()) <= settings(printed)
