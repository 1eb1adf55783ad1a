/* Moves a socket's bytes: small writes share a system call, and large calls may go to other threads. */
#include "socket.h"

#include <netinet/tcp.h>
#include <stdlib.h>

enum {
    ANSWER_MS = 1
};

/* What a write's `request` holds. Those that leave together use the first one's. */
typedef struct write_request {
    uv_write_t request;
    gp_write *next;
} write_request;
_Static_assert(sizeof(write_request) <= sizeof((gp_write){0}.request), "a write has room for it");

static write_request *request_of(gp_write *write)
{
    return (write_request *)write->request;
}

static void finish_all(gp_write *write, int status)
{
    for (gp_write *next; write; write = next) {
        next = request_of(write)->next;
        write->done(write, status);
    }
}

/* Cuts so many writes off the front of those gathered. */
static gp_write *take_gathered(socket_stream *stream, size_t count)
{
    gp_write *first = stream->first, *last = NULL;
    for (; count; count--, stream->gathered--) {
        last = stream->first;
        stream->first = request_of(last)->next;
        stream->gathered_bytes -= last->bytes.size;
        stream->sent = 0;
    }
    if (last)
        request_of(last)->next = NULL;
    return last ? first : NULL;
}

/* Later bytes must not follow a gap. */
static void fail_gathered(socket_stream *stream, int status)
{
    stream->error = status;
    finish_all(take_gathered(stream, stream->gathered), status);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

static void on_closed(uv_handle_t *handle)
{
    gp_stream *stream = handle->data;
    fail_gathered(handle->data, UV_ECANCELED);
    if (stream->events && stream->events->closed)
        stream->events->closed(stream->owner);
    uv_close((uv_handle_t *)&((socket_stream *)stream)->acknowledgement, on_timer_closed);
}

static void close_if_due(socket_stream *stream)
{
    if (stream->closing && !stream->read.busy && !stream->write.busy && !uv_is_closing(&stream->handle.any))
        uv_close(&stream->handle.any, on_closed);
}

static void send_on_errand(socket_stream *stream, gp_errand *errand, void (*run)(gp_errand *),
                           void (*done)(gp_errand *))
{
    *errand = (gp_errand){
        run, done, errand == &stream->write, .busy = true, .stream = stream, .fd = descriptor(stream)};
    stream->base.delegate(stream->base.owner, errand);
}

/* A write that meets a reset uses up the error, and the next read then looks like a clean end. */
static int end_status(socket_stream *stream, ssize_t result)
{
    struct tcp_info info;
    if (result && result != UV_EOF)
        return (int)result;
    bool known = stream->watched && !stream->shut &&
                 getsockopt(descriptor(stream), IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) == 0;
    return known && info.tcpi_state == TCP_CLOSE ? UV_ECONNRESET : 0;
}

static void steer_reading(socket_stream *stream);

static void end_reading(socket_stream *stream, ssize_t result)
{
    stream->ended = true;
    steer_reading(stream);
    stream->base.events->ended(stream->base.owner, end_status(stream, result));
}

static void read_elsewhere(gp_errand *errand)
{
    gp_span room = ((socket_stream *)errand->stream)->room;
    errand->result = recv(errand->fd, room.data, room.size, MSG_DONTWAIT);
    errand->result = errand->result < 0 ? -errno : errand->result;
}

/* Asks the owner for its buffer. True if that is for an errand to fill. */
static bool find_room(socket_stream *stream)
{
    stream->room = stream->base.events->buffer(stream->base.owner);
    return stream->base.delegate && stream->room.size >= GP_ERRAND_BYTES;
}

static void on_read_elsewhere(gp_errand *errand)
{
    socket_stream *stream = errand->stream;
    ssize_t result = errand->result;
    errand->busy = false;
    if (!stream->closing && result > 0)
        stream->base.events->received(stream->base.owner, (size_t)result);
    else if (!stream->closing && result != UV_EAGAIN)
        end_reading(stream, result);
    if (result == (ssize_t)stream->room.size && stream->reading && !stream->closing && find_room(stream))
        send_on_errand(stream, errand, read_elsewhere, on_read_elsewhere);
    steer_reading(stream);
    close_if_due(stream);
}

/* With no buffer, libuv reads nothing, and reports UV_ENOBUFS. */
static void on_buffer(uv_handle_t *handle, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    socket_stream *stream = handle->data;
    *buffer = find_room(stream) ? (uv_buf_t){0} : (uv_buf_t){(char *)stream->room.data, stream->room.size};
}

static void acknowledge(uv_timer_t *timer)
{
    set_option(descriptor(timer->data), IPPROTO_TCP, TCP_QUICKACK, 1);
}

/* The kernel's delay would count among the peer's busy seconds. In a dialogue, the answer gets a moment to
 * carry the acknowledgement: one of its own would add a quarter to our latency. */
static void acknowledge_soon(socket_stream *stream)
{
    if (stream->has_answered)
        uv_timer_start(&stream->acknowledgement, acknowledge, ANSWER_MS, 0);
    else
        acknowledge(&stream->acknowledgement);
    stream->has_answered = false;
}

static void on_read(uv_stream_t *handle, ssize_t size, const uv_buf_t *buffer)
{
    socket_stream *stream = handle->data;
    if (size == UV_ENOBUFS && !buffer->base) {
        send_on_errand(stream, &stream->read, read_elsewhere, on_read_elsewhere);
        steer_reading(stream);
    } else if (size > 0) {
        if (stream->watched && (size_t)size < buffer->len)
            acknowledge_soon(stream);
        stream->base.events->received(stream->base.owner, (size_t)size);
    } else if (size < 0) {
        end_reading(stream, size);
    }
}

static void steer_reading(socket_stream *stream)
{
    bool polling = stream->reading && !stream->ended && !stream->closing && !stream->read.busy;
    if (polling && !stream->polling)
        uv_read_start((uv_stream_t *)&stream->handle, on_buffer, on_read);
    else if (!polling && stream->polling)
        uv_read_stop((uv_stream_t *)&stream->handle);
    stream->polling = polling;
}

void gp_socket_set_reading(gp_stream *base, bool reading)
{
    ((socket_stream *)base)->reading = reading;
    steer_reading((socket_stream *)base);
}

static void list_pieces(socket_stream *stream, size_t most)
{
    gp_write *write = stream->first;
    size_t skipped = stream->sent;
    for (stream->piece_count = 0; write && stream->piece_count < most;
         write = request_of(write)->next, skipped = 0)
        stream->pieces[stream->piece_count++] =
            (struct iovec){write->bytes.data + skipped, write->bytes.size - skipped};
}

static void on_written(uv_write_t *request, int status);

/* How many pieces so many bytes cover. It leaves the rest of them in `size`. */
static size_t count_whole(const socket_stream *stream, size_t pieces, size_t *size)
{
    size_t whole = 0;
    while (whole < pieces && *size >= stream->pieces[whole].iov_len)
        *size -= stream->pieces[whole++].iov_len;
    return whole;
}

/* uv_write would allocate for a long list, so it gets only the piece at which a first try has stopped. */
static int write_here(socket_stream *stream, size_t most)
{
    uv_stream_t *handle = (uv_stream_t *)&stream->handle;
    list_pieces(stream, most);
    size_t tried = stream->piece_count - 1;
    int status = tried ? uv_try_write(handle, (const uv_buf_t *)stream->pieces, (unsigned)tried) : 0;
    if (status < 0 && status != UV_EAGAIN)
        return status;
    size_t sent = status > 0 ? (size_t)status : 0, whole = count_whole(stream, tried, &sent);
    uv_buf_t rest = {(char *)stream->pieces[whole].iov_base + sent, stream->pieces[whole].iov_len - sent};
    uv_write_t *request = &request_of(stream->first)->request;
    if ((status = uv_write(request, handle, &rest, 1, on_written)) < 0)
        return status;
    request->data = take_gathered(stream, whole + 1);
    stream->batches++;
    return 0;
}

static void write_elsewhere(gp_errand *errand)
{
    socket_stream *stream = errand->stream;
    struct msghdr message = {.msg_iov = stream->pieces, .msg_iovlen = stream->piece_count};
    errand->result = sendmsg(errand->fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    errand->result = errand->result >= 0 ? errand->result : errno == EAGAIN ? 0 : -errno;
}

static void on_written_elsewhere(gp_errand *errand);

static int send_gathered(socket_stream *stream)
{
    if (!stream->base.delegate || stream->gathered_bytes < GP_ERRAND_BYTES)
        return write_here(stream, MOST_GATHERED);
    list_pieces(stream, MOST_GATHERED);
    stream->batches++;
    send_on_errand(stream, &stream->write, write_elsewhere, on_written_elsewhere);
    return 0;
}

static void on_shutdown(uv_shutdown_t *request, int status)
{
    /* A failure here also shows in reads and writes, where owners look for it. */
    (void)request;
    (void)status;
}

static void shut_down_if_due(socket_stream *stream)
{
    if (!stream->shut || stream->shut_sent || stream->first || stream->closing)
        return;
    stream->shut_sent = true;
    uv_shutdown(&stream->shutdown, (uv_stream_t *)&stream->handle, on_shutdown);
}

/* If the socket is `full`, libuv takes the next write, as it can wait for room. */
static void end_batch(socket_stream *stream, bool full)
{
    int status = 0;
    if (!--stream->batches && stream->first && !stream->closing)
        status = stream->error ? stream->error : full ? write_here(stream, 1) : send_gathered(stream);
    if (status < 0)
        fail_gathered(stream, status);
    shut_down_if_due(stream);
}

static void on_written(uv_write_t *request, int status)
{
    socket_stream *stream = request->handle->data;
    finish_all(request->data, status);
    end_batch(stream, false);
}

static void on_written_elsewhere(gp_errand *errand)
{
    socket_stream *stream = errand->stream;
    size_t left = errand->result > 0 ? (size_t)errand->result : 0;
    size_t whole = count_whole(stream, stream->piece_count, &left);
    gp_write *written = take_gathered(stream, whole);
    stream->sent += left;
    finish_all(written, 0);
    if (errand->result < 0)
        fail_gathered(stream, (int)errand->result);
    errand->busy = false;
    end_batch(stream, whole < stream->piece_count);
    close_if_due(stream);
}

/* The first write in a turn of the loop leaves at once, and so does a large one, while it is in cache. */
int gp_socket_write(gp_stream *base, gp_write *write)
{
    socket_stream *stream = (socket_stream *)base;
    if (stream->shut || stream->error || stream->closing)
        return UV_EPIPE;
    stream->has_answered = true;
    uv_timer_stop(&stream->acknowledgement);
    request_of(write)->next = NULL;
    *(stream->first ? &request_of(stream->last)->next : &stream->first) = write;
    stream->last = write;
    stream->gathered++;
    stream->gathered_bytes += write->bytes.size;
    if (stream->batches && (base->delegate || stream->write.busy || stream->gathered_bytes < GP_ERRAND_BYTES))
        return 0;
    int status = send_gathered(stream);
    if (status < 0 && stream->batches) /* the writes that wait will fail in their turn */
        stream->error = status;
    else if (status < 0)
        take_gathered(stream, stream->gathered);
    return stream->batches ? 0 : status;
}

void gp_socket_shutdown(gp_stream *base)
{
    ((socket_stream *)base)->shut = true;
    shut_down_if_due((socket_stream *)base);
}

void gp_socket_close(gp_stream *base, bool abort)
{
    socket_stream *stream = (socket_stream *)base;
    if (stream->closing)
        return;
    stream->closing = true;
    uv_timer_stop(&stream->acknowledgement);
    if (abort) /* uv_tcp_close_reset refuses a stream that has been shut down */
        setsockopt(descriptor(stream), SOL_SOCKET, SO_LINGER, &(struct linger){.l_onoff = 1},
                   sizeof(struct linger));
    steer_reading(stream);
    close_if_due(stream);
}
