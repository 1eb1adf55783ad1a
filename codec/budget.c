#include "codec/budget.h"

#include <stdlib.h>
#include <string.h>

enum {
    CACHE_LINE = 64
};

void *gp_budget_alloc(gp_budget *budget, size_t size, bool overdraw)
{
    void *memory = NULL;
    size_t used = atomic_fetch_add(&budget->used, size) + size;
    if ((overdraw || used <= budget->limit) && posix_memalign(&memory, CACHE_LINE, size) == 0)
        return memset(memory, 0, size);
    atomic_fetch_sub(&budget->used, size);
    return NULL;
}

void gp_budget_free(gp_budget *budget, void *memory, size_t size)
{
    if (!memory)
        return;
    free(memory);
    atomic_fetch_sub(&budget->used, size);
}
