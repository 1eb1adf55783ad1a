"""TensorFlow's ParameterServerStrategy, unmodified. tests/run bench-frameworks has the full-sized model."""

import os
import signal
import statistics

from serving import status
from support import RELEASE, SANITIZED, sidecars
from tensorflow_job import Cluster

SMALL = "--width=256 --steps=400"
VARIANTS = ["--seed=1", "--seed=2", "--seed=3", "--clip --adam", "--embedding"]


def keys_of(host):
    peers = [
        peer for sidecar in status(host) for process in sidecar["processes"] for peer in process["peers"]
    ]
    return [key for peer in peers for key in peer["keys"]]


def test_a_job_takes_11x_fewer_bytes_and_trains_as_well(switch):
    def train(gradpack):
        with Cluster(switch, gradpack) as cluster:
            results = [cluster.train(f"{SMALL} {variant}") for variant in VARIANTS]
            assert "warning:" not in "".join(role.log for role in cluster.roles.values())
            return results, keys_of(switch.hosts[0]) if gradpack else None

    (direct, _), (packed, keys) = train([]), train([RELEASE, "run"])
    fewer = [a.bytes_per_step / b.bytes_per_step for a, b in zip(direct, packed, strict=True)]
    gaps = [a.accuracy - b.accuracy for a, b in zip(direct, packed, strict=True)]
    print(f"fewer bytes: {fewer}; accuracy: {[r.accuracy for r in direct]}, less {gaps}")
    assert min(fewer[:4]) >= 11 and min(result.accuracy for result in direct) > 0.8
    assert statistics.mean(gaps[:3]) < 0.005 and max(gaps) < 0.015
    tables = [key for key in keys if key["exact_reason"] == "row_sparse"]
    assert tables and all(key["exact_bytes"] == key["raw_bytes"] for key in tables) and fewer[4] > 3


def test_only_weights_and_gradients_change_even_through_a_small_window(switch, tmp_path, monkeypatch):
    """The coordinator is on a worker's node, so that its own traffic crosses a link too."""
    window = "grpc.http2.bdp_probe=0,grpc.http2.lookahead_bytes=65536,grpc.http2.max_frame_size=16384"
    monkeypatch.setenv("TF_GRPC_DEFAULT_OPTIONS", window)
    with Cluster(switch, [SANITIZED, "run"], workers=[2], chief=1) as cluster:
        for dtype in "float32", "float16", "bfloat16":
            cluster.order(f"--exactness={dtype}")
            counts = cluster.chief.next_report()
            assert counts.pop("weights") == counts.pop("gradient") == 0
            assert set(counts.values()) == {12} and len(counts) == 8, counts
        result = cluster.train(f"--steps=40 --adam --checkpoint={tmp_path}/checkpoint")
        assert result.checkpoint and result.accuracy > 0.6 and result.bytes_per_step < 15e6 / 11


def test_a_pre_empted_worker_comes_back_and_is_packed_again(switch):
    def packed_bytes():
        return sum(
            key["raw_bytes"] - key["exact_bytes"]
            for key in keys_of(switch.hosts[2])
            if key["direction"] == "sent"
        )

    def pre_empt():
        assert packed_bytes()
        os.kill(*sidecars(3), signal.SIGKILL)  # as when its container goes
        assert cluster.roles["worker", 1].wait() == 125

    with Cluster(switch, [SANITIZED, "run"]) as cluster:
        first = cluster.train("--width=256 --steps=200", pre_empt)
        assert first.accuracy > 0.75
        cluster.start("worker", 1)
        for _ in range(10):  # until the coordinator has taken it back
            assert cluster.train("--width=256 --steps=200").accuracy > 0.75
            if packed_bytes():
                break
        assert packed_bytes() and all(role.process.poll() is None for role in cluster.roles.values())
        assert "lost a link to 10.77.0.3" in cluster.roles["ps", 0].log
