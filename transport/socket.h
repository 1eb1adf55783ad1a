/* A stream on one of the kernel's sockets. */
#pragma once

#include "transport/stream.h"

#include <uv.h>

enum {
    MOST_GATHERED = 128 /* writes in one system call */
};

typedef union socket_handle {
    uv_handle_t any;
    uv_tcp_t tcp;
    uv_pipe_t pipe;
} socket_handle;

typedef struct socket_stream {
    gp_stream base;
    socket_handle handle;
    uv_connect_t connect;
    uv_shutdown_t shutdown;
    bool closing, watched;

    bool reading, polling, ended;
    bool has_answered; /* it has written since it last read all there was */
    uv_timer_t acknowledgement;
    gp_errand read;
    gp_span room; /* that the errand fills */

    gp_write *first, *last; /* gathered, while earlier ones are on their way */
    size_t gathered, gathered_bytes;
    size_t sent;    /* of the first, by an errand */
    size_t batches; /* that libuv or an errand has */
    bool shut, shut_sent;
    int error; /* of a write */
    gp_errand write;
    struct iovec pieces[MOST_GATHERED];
    size_t piece_count;
} socket_stream;

static inline int set_option(int fd, int level, int name, int value)
{
    return setsockopt(fd, level, name, &value, sizeof value);
}

static inline int descriptor(const socket_stream *stream)
{
    int fd = -1;
    uv_fileno(&stream->handle.any, &fd);
    return fd;
}

/* socket_io.c: these serve as a stream's. */
void gp_socket_set_reading(gp_stream *base, bool reading);
int gp_socket_write(gp_stream *base, gp_write *write);
void gp_socket_shutdown(gp_stream *base);
void gp_socket_close(gp_stream *base, bool abort);
