/* Unaligned little-endian access. */
#pragma once

#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "tensors are read in place as little-endian");

static inline uint16_t gp_get16(const void *at)
{
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint32_t gp_get32(const void *at)
{
    uint32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline uint64_t gp_get64(const void *at)
{
    uint64_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static inline void gp_put16(void *at, uint16_t value)
{
    memcpy(at, &value, sizeof value);
}

static inline void gp_put32(void *at, uint32_t value)
{
    memcpy(at, &value, sizeof value);
}

static inline void gp_put64(void *at, uint64_t value)
{
    memcpy(at, &value, sizeof value);
}

static inline size_t gp_min(size_t a, size_t b)
{
    return a < b ? a : b;
}
