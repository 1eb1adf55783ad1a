#include "state/unpacker.h"
#include "codec/lossless.h"

#include <stdlib.h>

typedef struct mirror_entry {
    uint32_t number;
    gp_dtype dtype;
    gp_engine *engine;
    gp_state state;
} mirror_entry;

static const char *add_mirror(gp_unpacker *unpacker, const gp_chunk *chunk, const mirror_entry *wanted,
                              gp_state **mirror)
{
    uint64_t cost = gp_mirror_cost(chunk->dtype, chunk->length);
    if (chunk->method != GP_EXACT && chunk->method != GP_DIRECT)
        return "a chunk builds on a mirror that was never sent";
    if (cost > unpacker->mirror_limit - unpacker->mirror_cost)
        return "the peer sent more mirrors than state.memory allows";
    mirror_entry *entry =
        gp_index_add(&unpacker->mirrors, &wanted->number, sizeof wanted->number, sizeof *entry);
    if (!entry)
        return "out of memory";
    *entry = *wanted;
    unpacker->mirror_cost += cost;
    *mirror = &entry->state;
    return NULL;
}

static bool codec_fits(const gp_chunk *chunk)
{
    if (chunk->method == GP_DIRECT)
        return chunk->codec != GP_LOSSLESS && chunk->codec < GP_CODEC_COUNT;
    return chunk->method == GP_DELTA ? gp_is_rotated(chunk->codec) : chunk->codec == GP_LOSSLESS;
}

const char *gp_unpacker_find(gp_unpacker *unpacker, const gp_chunk *chunk, gp_state **mirror)
{
    *mirror = NULL;
    if (chunk->method < GP_EXACT || chunk->method > GP_CHANGE || chunk->dtype < GP_FP32 ||
        chunk->dtype > GP_BF16)
        return "a chunk has an unknown method or type";
    if (!codec_fits(chunk))
        return "a chunk's codec is unknown, or does not fit its method";
    if (chunk->count < 1 || chunk->count > GP_CHUNK)
        return "a chunk has too few or too many values";
    if (!chunk->mirror)
        return chunk->method == GP_DIRECT && !chunk->length && !chunk->offset ? NULL
                                                                              : "a chunk lacks its mirror";
    if (chunk->length > GP_CHUNK || chunk->count > chunk->length ||
        chunk->offset > chunk->length - chunk->count)
        return "a chunk lies outside its mirror";

    mirror_entry wanted = {chunk->mirror,
                           chunk->dtype,
                           unpacker->store->engine,
                           {.size = chunk->length * (uint32_t)gp_dtype_size(chunk->dtype), .required = true}};
    mirror_entry *found = gp_index_find(&unpacker->mirrors, &wanted.number);
    if (!found)
        return add_mirror(unpacker, chunk, &wanted, mirror);
    if (found->dtype != wanted.dtype || found->state.size != wanted.state.size)
        return "a mirror changed its type or length";
    *mirror = &found->state;
    return NULL;
}

/* Turns the task's values from a change into what it gives. */
static gp_reason apply_change(gp_engine *engine, gp_task task)
{
    uint8_t before[GP_CHUNK * 4];
    void *change = task.output;
    task.op = GP_LOAD;
    task.output = before;
    engine->run(engine, &task, 1);
    if (!task.refusal)
        gp_change_apply(task.dtype, change, before, task.count);
    return task.refusal;
}

const char *gp_unpack(gp_unpacker *unpacker, const gp_chunk *chunk, gp_state *mirror, uint8_t *packed,
                      uint8_t *values)
{
    gp_task task = {
        .op = chunk->method == GP_EXACT || chunk->method == GP_CHANGE ? GP_STORE
              : chunk->method == GP_SAME                              ? GP_LOAD
                                                                      : GP_DECODE,
        .key = chunk->key,
        .dtype = chunk->dtype,
        .count = chunk->count,
        .offset = chunk->offset,
        .codec = chunk->codec,
        .delta_codec = chunk->codec,
        .delta = chunk->method == GP_DELTA,
        .values = values,
        .output = values,
        .packed = packed,
        .mirror = mirror,
    };
    if (chunk->method == GP_CHANGE && apply_change(unpacker->store->engine, task))
        return "out of memory";
    unpacker->store->engine->run(unpacker->store->engine, &task, 1);
    if (task.refusal)
        return "out of memory";
    return task.digest == chunk->digest ? NULL : "a chunk decoded to other values than its sender's";
}

static void free_mirror(void *entry)
{
    mirror_entry *mirror = entry;
    mirror->engine->release(mirror->engine, &mirror->state);
    free(mirror);
}

void gp_unpacker_clear(gp_unpacker *unpacker)
{
    gp_index_clear(&unpacker->mirrors, free_mirror);
}
