/* Threads and order for the codec's work. Called only from the loop's thread. */
#pragma once

#include <stdbool.h>
#include <sys/queue.h>
#include <uv.h>

typedef struct gp_work gp_work;
struct gp_work {
    void (*run)(gp_work *work);  /* on some thread */
    void (*done)(gp_work *work); /* then on the loop's */
    /* Work that names the same state runs one at a time, in the order it was submitted. May be NULL. */
    const void *state;

    struct gp_pool *pool;
    STAILQ_ENTRY(gp_work) waiting;
    uv_work_t request;
};

enum {
    GP_POOL_QUEUE_BITS = 12
};

typedef struct gp_pool {
    uv_loop_t *loop;
    /* By the hash of the state; the head is running. States that collide merely take turns. */
    STAILQ_HEAD(gp_work_queue, gp_work) queues[1 << GP_POOL_QUEUE_BITS];
} gp_pool;

/* The threads are libuv's, so the first pool of a process fixes their number. */
void gp_pool_init(gp_pool *pool, uv_loop_t *loop, unsigned threads);
void gp_pool_submit(gp_pool *pool, gp_work *work);

/* How many cores this process may keep busy, by its affinity and its control groups' quotas. */
unsigned gp_cpu_limit(void);
/* The quotas alone, rounded up, or UINT_MAX: from a file like /proc/self/cgroup and a tree like
 * /sys/fs/cgroup. */
unsigned gp_cpu_quota(const char *membership, const char *root);
