#include "codec/guard.h"

#include <math.h>

enum {
    MOST_SAMPLES = 256,
    LEAST_STRIDE = 16,
    GROUP = 4, /* neighbours, since each place costs a cache miss */
};

static bool is_whole(float value)
{
    return !(fabsf(value) < 0x1p23F) || value == (float)(int32_t)value;
}

gp_reason gp_guard_values(gp_dtype dtype, const void *values, size_t count)
{
    size_t i = 0;
    while (i < count && is_whole(gp_value_get(dtype, values, i)))
        i++;
    if (i == count)
        return GP_EXACT_WHOLE_NUMBERS;
    for (i = 0; i < count; i++)
        if (gp_value_get(dtype, values, i) < 0)
            return GP_MAY_PACK;
    return GP_EXACT_NO_NEGATIVE;
}

size_t gp_guard_samples(size_t length)
{
    return gp_min(MOST_SAMPLES, (length + LEAST_STRIDE - 1) / LEAST_STRIDE);
}

/* Scattered within its stride, or the samples would all fall in a few columns of a matrix. */
static size_t group_start(size_t group, size_t stride)
{
    return group * stride + ((stride - GROUP + 1) * (uint32_t)(group * group * 0x9E3779B9U) >> 32);
}

bool gp_guard_steady(gp_dtype dtype, const void *values, size_t offset, size_t count, size_t length,
                     float *samples)
{
    size_t groups = gp_guard_samples(length) / GROUP, stride = groups ? length / groups : 0;
    for (size_t group = 0; group < groups && count == length; group++)
        __builtin_prefetch((const uint8_t *)values + group_start(group, stride) * gp_dtype_size(dtype));
    double size = 0, change = 0;
    for (size_t i = 0; i < groups * GROUP; i++) {
        size_t at = group_start(i / GROUP, stride) + i % GROUP;
        if (at < offset || at >= offset + count)
            continue;
        float value = gp_value_get(dtype, values, at - offset);
        size += fabs((double)value);
        change += fabs((double)value - samples[i]);
        samples[i] = value;
    }
    return isfinite(size) && change <= GP_STEADY_CHANGE * size;
}
