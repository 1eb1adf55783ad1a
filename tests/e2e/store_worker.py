"""An MXNet worker that moves known values through the store, so that it can tell what came back.

With no optimizer a pull gives the sum of the pushes. With --optimizer it gives minus their running total.
"""

import argparse
import hashlib
import json
import sys

import mxnet as mx
import numpy as np
from mxnet import nd

parser = argparse.ArgumentParser()
parser.add_argument("--shape", type=int, nargs=2, default=[300, 500])
parser.add_argument("--steps", type=int, default=12)
parser.add_argument("--dtype", default="float32")
parser.add_argument("--store", default="dist_sync")
for flag in "pushpull", "pull-twice", "row-sparse", "two-bit", "optimizer", "pause":
    parser.add_argument(f"--{flag}", action="store_true")
options = parser.parse_args()

KEY = 3
store = mx.kv.create(options.store)


def gradient(rank, step):
    values = np.random.default_rng([rank, step]).standard_normal(options.shape, np.float32)
    return values.astype(options.dtype)


def as_array(values):
    return nd.array(values, dtype=options.dtype).tostype("row_sparse" if options.row_sparse else "default")


def pull():
    if options.row_sparse:
        store.row_sparse_pull(KEY, out=out, row_ids=nd.arange(options.shape[0], dtype="int64"))
    else:
        store.pull(KEY, out=out)


if options.two_bit:
    store.set_gradient_compression({"type": "2bit", "threshold": 0.5})
wanted = 100 * gradient(99, 0).astype(np.float64)
out = as_array(wanted)
store.init(KEY, out)
if options.optimizer:
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
pull()
nd.waitall()
store._barrier()

history = hashlib.sha256()
for step in range(options.steps):
    if options.pushpull:
        store.pushpull(KEY, as_array(gradient(store.rank, step)), out=out)
    else:
        store.push(KEY, as_array(gradient(store.rank, step)))
        pull()
    if options.pull_twice:
        out.wait_to_read()
        pull()
    history.update(out.asnumpy().tobytes())
    total = sum(gradient(rank, step).astype(np.float64) for rank in range(store.num_workers))
    wanted = wanted - total if options.optimizer else total
    if options.pause:
        print(json.dumps({"step": step}), flush=True)
        sys.stdin.readline()

if options.store == "dist_async":
    store._barrier()
    pull()
error = np.sum((out.asnumpy() - wanted) ** 2) / np.sum(total**2)  # squared, in steps
print(json.dumps({"history": history.hexdigest(), "error": error}), flush=True)
