/* The common part of streams whose bytes our own code moves: the queue of writes, pausing, and the rule that
 * no event fires from inside a call. An implementation begins with a gp_pump. */
#pragma once

#include "transport/stream.h"

#include <uv.h>

typedef struct gp_pump gp_pump;

/* None is called after `close`, except `destroy`. */
typedef struct gp_pump_ops {
    size_t (*take)(gp_pump *pump, const uint8_t *data, size_t size); /* 0: not until the next wake */
    void (*finish)(gp_pump *pump);                                   /* all is taken, and no more will come */
    gp_span (*peek)(gp_pump *pump);                                  /* the next bytes to read, if any */
    void (*consume)(gp_pump *pump, size_t size);
    void (*close)(gp_pump *pump, bool abort);
    void (*destroy)(gp_pump *pump);
} gp_pump_ops;

struct gp_pump {
    gp_stream base;
    const gp_pump_ops *ops;
    gp_path path;     /* the implementation may set these two */
    gp_stream *inner; /* watches the peer and knows the path, unless it is NULL */
    uv_idle_t turn;
    gp_write *first, *last;
    size_t taken, queued; /* of the first write; what is left of them all */
    int end_status, write_status;
    bool reading, ending, ended, shut, finished, closing;
};

static inline size_t gp_least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Zeroes all but `ops`. */
void gp_pump_init(gp_pump *pump, uv_loop_t *loop, const gp_pump_ops *ops);
/* There may be room to take bytes, or bytes to read. */
void gp_pump_wake(gp_pump *pump);
/* Nothing will come but what there is to peek at. Only the first call counts. */
void gp_pump_end(gp_pump *pump, int status);
/* The same, and writes fail from now on. */
void gp_pump_break(gp_pump *pump, int status);
