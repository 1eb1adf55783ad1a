"""The reference job's step time on shaped links, and the codec's speed, each against its target.

The ways take turns within one run, so that a busy machine slows them alike. Exits with 1 on a miss.
"""

import json
import statistics
import subprocess
import sys

from job import WARM_STEPS, train
from testbed import Switch

ROUNDS = 3
# Mbit/s: how many times faster than direct and than MXNet's 2-bit, and the steps to time for those two
LINKS = {1000: (3, 2.3, 40), 100: (11, 7, 5)}
CODEC = {"encode": 0.35, "decode": 0.5}


def judge(what: str, got: float, target: float) -> bool:
    print(f"{what:<52} {got:6.2f}  target {target:<5} {'ok' if got >= target else 'MISS'}", flush=True)
    return got >= target


def time_steps(switch: Switch, gradpack: str, megabits: int) -> list[bool]:
    over_direct, over_two_bit, steps = LINKS[megabits]
    switch.shape(megabits)
    ways = {
        "direct": ([], [], steps),
        "MXNet 2-bit": ([], ["--two-bit"], steps),
        "gradpack": ([gradpack, "run"], [], 60),
    }
    rounds = [
        {
            name: train(switch, run, WARM_STEPS + count, flags).step_seconds
            for name, (run, flags, count) in ways.items()
        }
        for _ in range(ROUNDS)
    ]
    seconds = {name: statistics.median(times[name] for times in rounds) for name in ways}
    print(f"{megabits} Mbit/s, ms a step:", ", ".join(f"{name} {s * 1e3:.0f}" for name, s in seconds.items()))
    return [
        judge(f"  times faster than {name}", seconds[name] / seconds["gradpack"], target)
        for name, target in [("direct", over_direct), ("MXNet 2-bit", over_two_bit)]
    ]


def time_codec(gradpack: str) -> list[bool]:
    runs = [
        json.loads(subprocess.check_output([gradpack, "bench", "--json"]))["results"] for _ in range(ROUNDS)
    ]
    fastest = runs[0][-1]["kernels"]
    print(f"The codec on fp32 with {fastest} kernels, as a share of memcpy:")
    return [
        judge(
            f"  {rows[0]['workload']}, {way}",
            statistics.median(row[f"{way}_vs_memcpy"] for row in rows),
            target,
        )
        for rows in zip(*runs, strict=True)
        if (rows[0]["kernels"], rows[0]["type"]) == (fastest, "fp32")
        for way, target in CODEC.items()
    ]


def main(gradpack: str) -> None:
    switch = Switch()
    verdicts = time_codec(gradpack)
    for megabits in LINKS:
        verdicts += time_steps(switch, gradpack, megabits)
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main(sys.argv[1])
