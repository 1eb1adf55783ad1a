#include "index/index.h"
#include "codec/hash.h"

#include <stdlib.h>

typedef struct gp_index_place place;

enum {
    LEAST_ROOM = 8
};

/* Peers choose the names. An address as the seed differs from run to run, so they cannot aim at one place. */
static uint64_t hash_of(const void *name, size_t size)
{
    static const char seed;
    return gp_hash(name, size, (uintptr_t)&seed);
}

/* Where the name is, or else where it would go. */
static place *seek(const gp_index *index, const void *name, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        place *p = &index->places[at & (index->room - 1)];
        if (!p->entry || (name && p->hash == hash && memcmp(p->entry, name, index->name_size) == 0))
            return p;
    }
}

void *gp_index_find(const gp_index *index, const void *name)
{
    return index->count ? seek(index, name, hash_of(name, index->name_size))->entry : NULL;
}

static bool grow(gp_index *index)
{
    gp_index larger = *index;
    larger.room = index->room ? 2 * index->room : LEAST_ROOM;
    if (!(larger.places = calloc(larger.room, sizeof(place))))
        return false;
    for (size_t i = 0; i < index->room; i++)
        if (index->places[i].entry)
            *seek(&larger, NULL, index->places[i].hash) = index->places[i];
    free(index->places);
    *index = larger;
    return true;
}

bool gp_index_insert(gp_index *index, void *entry, size_t name_size)
{
    if (4 * index->count >= 3 * index->room && !grow(index))
        return false;
    uint64_t hash = hash_of(entry, name_size);
    *seek(index, NULL, hash) = (place){hash, entry};
    index->name_size = name_size;
    index->count++;
    return true;
}

void *gp_index_add(gp_index *index, const void *name, size_t name_size, size_t entry_size)
{
    void *entry = calloc(1, entry_size);
    if (entry && gp_index_insert(index, memcpy(entry, name, name_size), name_size))
        return entry;
    free(entry);
    return NULL;
}

static void release(gp_index *index)
{
    free(index->places);
    *index = (gp_index){0};
}

/* The entries after it are placed anew, or the gap would hide them. */
void gp_index_remove(gp_index *index, const void *entry)
{
    place *gap = seek(index, entry, hash_of(entry, index->name_size));
    assert(gap->entry == entry);
    gap->entry = NULL;
    for (size_t at = (size_t)(gap - index->places) + 1;; at++) {
        place *p = &index->places[at & (index->room - 1)], moved = *p;
        if (!moved.entry)
            break;
        p->entry = NULL;
        *seek(index, NULL, moved.hash) = moved;
    }
    if (!--index->count)
        release(index);
}

void gp_index_clear(gp_index *index, void (*free_entry)(void *entry))
{
    for (size_t i = 0; i < index->room; i++)
        if (index->places[i].entry)
            free_entry(index->places[i].entry);
    release(index);
}
