/* libuv's own pool aborts the process if it cannot start a thread. */
#include "pool/pool.h"

#include <signal.h>

enum {
    STACK_SIZE = 4 << 20 /* coders keep whole chunks there */
};

static gp_work *take_first(struct gp_work_queue *queue)
{
    gp_work *work = STAILQ_FIRST(queue);
    if (work)
        STAILQ_REMOVE_HEAD(queue, turn);
    return work;
}

/* Only one thread is being woken at a time, and it wakes the next if there is work left. So the loop makes
 * few system calls, however much it hands out. */
static void unlock_and_wake(gp_pool *pool)
{
    bool wakes = pool->sleepers && !pool->waking && !STAILQ_EMPTY(&pool->runnable);
    pool->sleepers -= wakes;
    pool->waking |= wakes;
    pthread_mutex_unlock(&pool->lock);
    if (wakes)
        sem_post(&pool->alarm);
}

static void sleep_unlocked(gp_pool *pool)
{
    pool->sleepers++;
    pthread_mutex_unlock(&pool->lock);
    while (sem_wait(&pool->alarm) != 0)
        continue;
    pthread_mutex_lock(&pool->lock);
    pool->waking = false;
}

static void hand_back(gp_pool *pool, gp_work *work)
{
    pthread_mutex_lock(&pool->lock);
    bool is_news = STAILQ_EMPTY(&pool->finished);
    STAILQ_INSERT_TAIL(&pool->finished, work, turn);
    pthread_mutex_unlock(&pool->lock);
    if (is_news)
        uv_async_send(&pool->news);
}

static void *work_on(void *owner)
{
    gp_pool *pool = owner;
    pthread_mutex_lock(&pool->lock);
    while (!pool->closing) {
        gp_work *work = take_first(&pool->runnable);
        if (!work) {
            sleep_unlocked(pool);
            continue;
        }
        unlock_and_wake(pool);
        work->run(work);
        hand_back(pool, work);
        pthread_mutex_lock(&pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static struct gp_work_queue *queue_of(gp_pool *pool, const void *state)
{
    uint64_t hash = (uint64_t)(uintptr_t)state * 0x9E3779B97F4A7C15U;
    return &pool->queues[hash >> (64 - GP_POOL_QUEUE_BITS)];
}

static void start(gp_pool *pool, gp_work *work)
{
    pthread_mutex_lock(&pool->lock);
    STAILQ_INSERT_TAIL(&pool->runnable, work, turn);
    unlock_and_wake(pool);
}

static void on_news(uv_async_t *news)
{
    gp_pool *pool = news->data;
    struct gp_work_queue finished = STAILQ_HEAD_INITIALIZER(finished);
    pthread_mutex_lock(&pool->lock);
    STAILQ_CONCAT(&finished, &pool->finished);
    pthread_mutex_unlock(&pool->lock);
    for (gp_work *work; (work = take_first(&finished));) {
        if (work->state) {
            struct gp_work_queue *queue = queue_of(pool, work->state);
            STAILQ_REMOVE_HEAD(queue, waiting);
            if (!STAILQ_EMPTY(queue))
                start(pool, STAILQ_FIRST(queue));
        }
        if (!--pool->unfinished)
            uv_unref((uv_handle_t *)news);
        work->done(work);
    }
}

bool gp_pool_is_idle(gp_pool *pool, const void *state)
{
    return STAILQ_EMPTY(queue_of(pool, state));
}

void gp_pool_submit(gp_pool *pool, gp_work *work)
{
    if (!pool->unfinished++)
        uv_ref((uv_handle_t *)&pool->news);
    if (work->state)
        STAILQ_INSERT_TAIL(queue_of(pool, work->state), work, waiting);
    if (!work->state || STAILQ_FIRST(queue_of(pool, work->state)) == work)
        start(pool, work);
}

static void start_threads(gp_pool *pool, unsigned threads)
{
    pthread_attr_t attributes;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    while (pool->thread_count < threads && pool->thread_count < GP_POOL_MOST_THREADS &&
           pthread_create(&pool->threads[pool->thread_count], &attributes, work_on, pool) == 0)
        pool->thread_count++;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

bool gp_pool_init(gp_pool *pool, uv_loop_t *loop, unsigned threads)
{
    *pool = (gp_pool){.loop = loop, .lock = PTHREAD_MUTEX_INITIALIZER};
    sem_init(&pool->alarm, 0, 0);
    if (uv_async_init(loop, &pool->news, on_news) < 0)
        return false;
    pool->news.data = pool;
    uv_unref((uv_handle_t *)&pool->news);
    STAILQ_INIT(&pool->runnable);
    STAILQ_INIT(&pool->finished);
    for (size_t i = 0; i < sizeof pool->queues / sizeof *pool->queues; i++)
        STAILQ_INIT(&pool->queues[i]);
    start_threads(pool, threads);
    return true;
}

void gp_pool_close(gp_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->closing = true;
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        sem_post(&pool->alarm);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    uv_close((uv_handle_t *)&pool->news, NULL);
}
