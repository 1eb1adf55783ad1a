/* LZ4, kept only where it pays. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Returns the compressed size, or 0 if too little is saved. `out` has room for `size` bytes. */
size_t gp_lz4_pack(const void *data, size_t size, void *out);

/* Safe on any input. True only if it expands to exactly `size` bytes. */
bool gp_lz4_unpack(const void *packed, size_t packed_size, void *out, size_t size);
