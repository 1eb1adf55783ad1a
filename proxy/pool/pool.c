#include "pool/pool.h"

#include <stdio.h>
#include <stdlib.h>

void gp_pool_init(gp_pool *pool, uv_loop_t *loop, unsigned threads)
{
    char text[16];
    snprintf(text, sizeof text, "%u", threads);
    setenv("UV_THREADPOOL_SIZE", text, 1);
    pool->loop = loop;
    for (size_t i = 0; i < sizeof pool->queues / sizeof *pool->queues; i++)
        STAILQ_INIT(&pool->queues[i]);
}

static struct gp_work_queue *queue_of(const gp_work *work)
{
    uint64_t hash = (uint64_t)(uintptr_t)work->state * 0x9E3779B97F4A7C15U;
    return &work->pool->queues[hash >> (64 - GP_POOL_QUEUE_BITS)];
}

static void on_thread(uv_work_t *request)
{
    gp_work *work = request->data;
    work->run(work);
}

static void on_done(uv_work_t *request, int status)
{
    (void)status;
    gp_work *work = request->data;
    if (work->state) {
        struct gp_work_queue *queue = queue_of(work);
        STAILQ_REMOVE_HEAD(queue, waiting);
        if (!STAILQ_EMPTY(queue))
            uv_queue_work(work->pool->loop, &STAILQ_FIRST(queue)->request, on_thread, on_done);
    }
    work->done(work);
}

void gp_pool_submit(gp_pool *pool, gp_work *work)
{
    work->pool = pool;
    work->request.data = work;
    if (work->state)
        STAILQ_INSERT_TAIL(queue_of(work), work, waiting);
    if (!work->state || STAILQ_FIRST(queue_of(work)) == work)
        uv_queue_work(pool->loop, &work->request, on_thread, on_done);
}
