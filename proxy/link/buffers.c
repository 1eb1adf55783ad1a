#include "buffers.h"
#include "link/link.h"

#include <stdlib.h>

enum {
    ALIGNMENT = 64,
    SMALLEST_LENT = 65536,
    LENT_SIZE = GP_FRAME_HEADROOM + GP_FRAME_MOST_RAW,
    GRADE_STEP = 512,
    GRADES = GP_FRAME_MOST_RAW / GRADE_STEP + 2,
    MOST_SPARE = 4 << 20,
};

/* It lies before the headroom. */
typedef struct tag {
    void *block;
    size_t grade; /* its size in steps; 0 if it is not to be kept */
    struct tag *next;
} tag;

/* Buffers that are kept for the next piece. With many small keys, malloc's search through a heap full
 * of their state would take a fifth of the sidecar's own time. */
static tag *spare[GRADES];
static size_t spare_size;

/* The lent memory, and a list through its free blocks. */
static uint8_t *lent, *lent_free;
static size_t lent_size;

static void put_lent(uint8_t *block)
{
    memcpy(block, &lent_free, sizeof lent_free);
    lent_free = block;
}

void gp_link_lend_memory(void *memory, size_t size)
{
    lent = memory;
    lent_size = memory ? size : 0;
    lent_free = NULL;
    for (size_t at = 0; at + LENT_SIZE <= lent_size; at += LENT_SIZE)
        put_lent(lent + at);
}

/* AddressSanitizer should see each buffer's true size and life. */
static size_t grade_for(size_t size)
{
    return !GP_UNDER_ASAN && size < (size_t)(GRADES - 1) * GRADE_STEP ? size / GRADE_STEP + 1 : 0;
}

static tag *tag_of(uint8_t *buffer)
{
    return (tag *)(buffer - GP_FRAME_HEADROOM) - 1;
}

static tag *take_spare(size_t grade)
{
    tag *t = spare[grade];
    spare[grade] = t->next;
    spare_size -= grade * GRADE_STEP;
    return t;
}

/* Aligned by hand: posix_memalign splits blocks that malloc would reuse whole, and the heap would creep. */
uint8_t *gp_buffer_new(size_t size)
{
    uint8_t *block = lent_free;
    if (block && size >= SMALLEST_LENT && size <= GP_FRAME_MOST_RAW) {
        memcpy(&lent_free, block, sizeof lent_free);
        return block + GP_FRAME_HEADROOM;
    }
    size_t grade = grade_for(size);
    if (spare[grade])
        return (uint8_t *)(take_spare(grade) + 1) + GP_FRAME_HEADROOM;
    block = malloc(sizeof(tag) + GP_FRAME_HEADROOM + ALIGNMENT + (grade ? grade * GRADE_STEP : size));
    if (!block)
        return NULL;
    uint8_t *buffer = block + sizeof(tag) + GP_FRAME_HEADROOM;
    buffer += -(uintptr_t)buffer % ALIGNMENT;
    *tag_of(buffer) = (tag){.block = block, .grade = grade};
    return buffer;
}

/* All go, or sizes that are no longer asked for would keep their place for good. */
static void drop_spares(void)
{
    for (size_t grade = 1; grade < GRADES; grade++)
        while (spare[grade])
            free(take_spare(grade)->block);
}

void gp_buffer_free(uint8_t *buffer)
{
    if (!buffer)
        return;
    if ((uintptr_t)buffer - (uintptr_t)lent < lent_size) {
        put_lent(buffer - GP_FRAME_HEADROOM);
        return;
    }
    tag *t = tag_of(buffer);
    if (!t->grade) {
        free(t->block);
        return;
    }
    if (spare_size > MOST_SPARE)
        drop_spares();
    t->next = spare[t->grade];
    spare[t->grade] = t;
    spare_size += t->grade * GRADE_STEP;
}
