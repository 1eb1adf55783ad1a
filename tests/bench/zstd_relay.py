"""A TCP relay that packs the raw stream with zstd at level 1. Its argument is its way's first port."""

import contextlib
import socket
import struct
import sys
import threading

import zstandard

from ways import FAR, NEAR, PORTS

SO_ORIGINAL_DST = 80


def copy(source, sink, packs):
    packer, unpacker = zstandard.ZstdCompressor(1).compressobj(), zstandard.ZstdDecompressor().decompressobj()
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 18):
            flush = zstandard.COMPRESSOBJ_FLUSH_BLOCK
            sink.sendall(packer.compress(data) + packer.flush(flush) if packs else unpacker.decompress(data))
        sink.shutdown(socket.SHUT_WR)


def serve(port, near):
    listener = socket.create_server(("", port + (NEAR if near else FAR)), backlog=128)
    while True:
        inner = listener.accept()[0]
        host = inner.getsockname()[0]
        if near:
            host = socket.inet_ntoa(
                struct.unpack("4x4s8x", inner.getsockopt(socket.SOL_IP, SO_ORIGINAL_DST, 16))[0]
            )
        with contextlib.suppress(OSError):
            outer = socket.create_connection((host, port + FAR * near))
            for source, sink in (inner, outer), (outer, inner):
                source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=copy, args=(source, sink, (source is inner) == near)).start()


for offset in range(PORTS):
    for is_near in True, False:
        threading.Thread(target=serve, args=(int(sys.argv[1]) + offset, is_near)).start()
