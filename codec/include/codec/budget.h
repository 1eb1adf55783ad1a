/* A limit on memory that any thread may draw from. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

typedef struct gp_budget {
    size_t limit;
    atomic_size_t used;
} gp_budget;

/* Zeroed memory, or NULL. With `overdraw` the memory is counted, but the limit cannot refuse it. */
void *gp_budget_alloc(gp_budget *budget, size_t size, bool overdraw);
void gp_budget_free(gp_budget *budget, void *memory, size_t size);
