"""The link protocol, written from docs/link.md alone. It keeps that page true."""

import struct

import lz4.block
import numpy as np
from xxhash import xxh3_64_intdigest as xxh3

LITERAL, CHUNK, END, RESET = 1, 2, 3, 4
PLAIN, LZ4, ROTATED = 0, 1, 2
EXACT, DIRECT, DELTA, SAME = 1, 2, 3, 4
TYPES = {1: np.dtype("<f4"), 2: np.dtype("<f2")}
HADAMARD = np.array([[(-1) ** (i & j).bit_count() for j in range(256)] for i in range(256)])


def hello(port, oldest=1, newest=1, status=0, tail=b""):
    body = struct.pack("<BBHQQ", status, 0, port, 1 << 30, 12345) + tail
    start = b"GPLK" + struct.pack("<BBH", oldest, newest, len(body)) + body
    return start + struct.pack("<Q", xxh3(start))


def read_hello(stream):
    start = stream.read(8)
    magic, oldest, newest, size = struct.unpack("<4sBBH", start)
    body = stream.read(size)
    assert magic == b"GPLK" and stream.read(8) == struct.pack("<Q", xxh3(start + body))
    return {"versions": [oldest, newest], "status": body[0]}


def frame(sequence, kind, payload=b"", coding=PLAIN, size=None):
    size = len(payload) if size is None else size
    header_hash = xxh3(struct.pack("<BBHI", kind, coding, 0, size), sequence)
    return (
        struct.pack("<BBHIQ", kind, coding, header_hash & 0xFFFF, size, xxh3(payload, header_hash)) + payload
    )


def signs(seed, block):
    words = b""
    for i in range(8):
        h = (seed + (8 * block + i) * 0x9E3779B9) % 2**32
        h = (h ^ h >> 16) * 0x85EBCA6B % 2**32
        h = (h ^ h >> 13) * 0xC2B2AE35 % 2**32
        words += struct.pack("<I", h ^ h >> 16)
    i = np.arange(256)
    return 1 - 2 * (np.frombuffer(words, "<u2").astype(int)[i % 16] >> (i // 16) & 1)


def unrotate(data, count):
    """The values as float32, and which of them lie in runs of zeros."""
    (seed,) = struct.unpack_from("<I", data)
    values, zeros = [], []
    for block, (scale, gains, planes) in enumerate(struct.iter_unpack("<HI64s", data[4:])):
        negative, high = np.unpackbits(np.frombuffer(planes, np.uint8), bitorder="little").reshape(2, 256)
        levels = np.where(high, 10, 3) * np.where(negative, -1, 1)
        gain = np.repeat([gains >> 4 * run & 15 for run in range(8)], 32)
        step = np.uint32(min(scale, 0xF300) << 15).view(np.float32) * np.float32(2.0**-gain)
        values.append(np.float32(HADAMARD @ levels * signs(seed, block)) * step + np.float32(0))
        zeros.append(gain == 15)
    return np.concatenate(values)[:count], np.concatenate(zeros)[:count]


def digest(values):
    tiles = (values[at : at + 4096].tobytes() for at in range(0, len(values), 4096))
    return xxh3(b"".join(struct.pack("<Q", xxh3(tile)) for tile in tiles))


def decode_chunk(coding, payload, mirrors):
    method, kind, count, number, length, offset, promised = struct.unpack_from("<BBIIIIQ", payload)
    data, dtype = payload[26:], TYPES[kind]
    values = np.zeros(count, dtype)
    if number:
        values = mirrors.setdefault(number, np.zeros(length, dtype))[offset : offset + count]
    if method == EXACT:
        values[:] = np.frombuffer(lz4.block.decompress(data, values.nbytes) if coding == LZ4 else data, dtype)
    elif method != SAME:
        decoded, zeros = unrotate(data, count)
        if method == DELTA:
            decoded += np.float32(values)
        decoded[zeros] = 0
        values[:] = decoded.clip(-65504, 65504) if kind == 2 else decoded
    assert digest(values) == promised
    return values.tobytes(), (method, kind)


def decode(stream):
    """Yields the bytes that each frame stands for, and what sort of frame it was."""
    mirrors = {}
    for sequence, header in enumerate(iter(lambda: stream.read(16), b"")):
        kind, coding, _, size, _ = struct.unpack("<BBHIQ", header)
        payload = stream.read(size)
        assert header + payload == frame(sequence, kind, payload, coding)
        if kind == CHUNK:
            yield decode_chunk(coding, payload, mirrors)
        elif coding == LZ4:
            yield lz4.block.decompress(payload[4:], *struct.unpack_from("<I", payload)), "lz4"
        else:
            yield payload, kind
