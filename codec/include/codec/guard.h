/* Signs that values are not gradients or weights, and so must stay exact. Both read little of a gradient. */
#pragma once

#include "codec/reason.h"
#include "codec/values.h"

#include <stdbool.h>

/* Successive minibatch gradients differ by more than their own size. */
#define GP_STEADY_CHANGE 0.25

/* Ids and counters are whole numbers, and variances are never negative. Otherwise GP_MAY_PACK. */
gp_reason gp_guard_values(gp_dtype dtype, const void *values, size_t count);

/* How many floats gp_guard_steady keeps for a chunk of this many values. */
size_t gp_guard_samples(size_t length);

/* Whether the values barely differ from the last ones, as parameters do and gradients do not. They are
 * part `offset` to `offset + count` of a chunk of `length`, whose `samples` this reads and updates. */
bool gp_guard_steady(gp_dtype dtype, const void *values, size_t offset, size_t count, size_t length,
                     float *samples);
