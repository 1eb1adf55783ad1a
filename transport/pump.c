#include "transport/pump.h"

#include <string.h>

static gp_write *next_of(const gp_write *write)
{
    gp_write *next;
    memcpy(&next, write->request, sizeof(gp_write *));
    return next;
}

static void set_next(gp_write *write, gp_write *next)
{
    memcpy(write->request, &next, sizeof(gp_write *));
}

static void retire_first(gp_pump *pump, int status)
{
    gp_write *write = pump->first;
    pump->first = next_of(write);
    pump->queued -= write->bytes.size - pump->taken;
    pump->taken = 0;
    write->done(write, status);
}

static void feed(gp_pump *pump)
{
    while (pump->first && !pump->closing) {
        gp_span bytes = pump->first->bytes;
        if (pump->taken == bytes.size || pump->write_status) {
            retire_first(pump, pump->taken == bytes.size ? 0 : pump->write_status);
            continue;
        }
        size_t taken = pump->ops->take(pump, bytes.data + pump->taken, bytes.size - pump->taken);
        if (!taken)
            return;
        pump->taken += taken;
        pump->queued -= taken;
    }
    if (pump->shut && !pump->finished && !pump->closing && !pump->write_status) {
        pump->finished = true;
        pump->ops->finish(pump);
    }
}

static void deliver(gp_pump *pump)
{
    gp_stream *stream = &pump->base;
    while (pump->reading && !pump->ended && !pump->closing) {
        gp_span bytes = pump->ops->peek(pump);
        if (!bytes.size) {
            pump->ended = pump->ending;
            if (pump->ended)
                stream->events->ended(stream->owner, pump->end_status);
            return;
        }
        gp_span room = stream->events->buffer(stream->owner);
        size_t size = gp_least(bytes.size, room.size);
        memcpy(room.data, bytes.data, size);
        pump->ops->consume(pump, size);
        stream->events->received(stream->owner, size);
    }
}

static void on_turn(uv_idle_t *turn)
{
    uv_idle_stop(turn);
    feed(turn->data);
    deliver(turn->data);
}

void gp_pump_wake(gp_pump *pump)
{
    if (!pump->closing)
        uv_idle_start(&pump->turn, on_turn);
}

void gp_pump_end(gp_pump *pump, int status)
{
    if (pump->ending)
        return;
    pump->end_status = status;
    pump->ending = true;
    gp_pump_wake(pump);
}

void gp_pump_break(gp_pump *pump, int status)
{
    pump->write_status = UV_EPIPE;
    gp_pump_wake(pump);
    gp_pump_end(pump, status);
}

static void set_reading(gp_stream *stream, bool reading)
{
    gp_pump *pump = (gp_pump *)stream;
    if (reading && !pump->reading)
        gp_pump_wake(pump);
    pump->reading = reading;
}

static int write_bytes(gp_stream *stream, gp_write *write)
{
    gp_pump *pump = (gp_pump *)stream;
    if (pump->shut || pump->closing)
        return UV_EPIPE;
    set_next(write, NULL);
    if (pump->first)
        set_next(pump->last, write);
    else
        pump->first = write;
    pump->last = write;
    pump->queued += write->bytes.size;
    gp_pump_wake(pump);
    return 0;
}

static void shut_down(gp_stream *stream)
{
    gp_pump *pump = (gp_pump *)stream;
    if (!pump->shut)
        gp_pump_wake(pump);
    pump->shut = true;
}

static void on_closed(uv_handle_t *turn)
{
    gp_pump *pump = turn->data;
    while (pump->first)
        retire_first(pump, UV_ECANCELED);
    if (pump->base.events && pump->base.events->closed)
        pump->base.events->closed(pump->base.owner);
    pump->ops->destroy(pump);
}

static void close_stream(gp_stream *stream, bool abort)
{
    gp_pump *pump = (gp_pump *)stream;
    if (pump->closing)
        return;
    pump->closing = true;
    pump->ops->close(pump, abort);
    uv_close((uv_handle_t *)&pump->turn, on_closed);
}

static void watch_peer(gp_stream *stream, unsigned seconds)
{
    gp_stream *inner = ((gp_pump *)stream)->inner;
    if (inner)
        inner->ops->watch_peer(inner, seconds);
}

static gp_path path(gp_stream *stream)
{
    const gp_pump *pump = (gp_pump *)stream;
    if (!pump->inner)
        return pump->path;
    gp_path out = pump->inner->ops->path(pump->inner);
    out.busy_seconds += pump->path.busy_seconds;
    return out;
}

void gp_pump_init(gp_pump *pump, uv_loop_t *loop, const gp_pump_ops *ops)
{
    static const gp_stream_ops stream_ops = {set_reading,  write_bytes, shut_down,
                                             close_stream, watch_peer,  path};
    *pump = (gp_pump){.base.ops = &stream_ops, .ops = ops};
    uv_idle_init(loop, &pump->turn);
    pump->turn.data = pump;
}
