/* Finds entries by the name that they begin with. A search tree would miss the cache at each of its levels,
 * which with thousands of keys is a fifth of a sidecar's own time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Zero when it is empty, and it then holds no memory. Its names have one size, and no padding. */
typedef struct gp_index {
    struct gp_index_place {
        uint64_t hash;
        void *entry;
    } * places;
    size_t room, count, name_size;
} gp_index;

/* NULL if there is none. */
void *gp_index_find(const gp_index *index, const void *name);
/* These two take a name that is new, and fail if out of memory. The second callocs the entry. */
bool gp_index_insert(gp_index *index, void *entry, size_t name_size);
void *gp_index_add(gp_index *index, const void *name, size_t name_size, size_t entry_size);
/* It does not free the entry. */
void gp_index_remove(gp_index *index, const void *entry);
void gp_index_clear(gp_index *index, void (*free_entry)(void *entry));
