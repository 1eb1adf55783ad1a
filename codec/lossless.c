#include "codec/lossless.h"

#include <assert.h>
#include <lz4.h>

enum {
    SMALLEST_WORTH_TRYING = 128
};

size_t gp_lz4_pack(const void *data, size_t size, void *out)
{
    assert(size <= LZ4_MAX_INPUT_SIZE);
    if (size < SMALLEST_WORTH_TRYING)
        return 0;
    return (size_t)LZ4_compress_default(data, out, (int)size, (int)(size - size / 32));
}

bool gp_lz4_unpack(const void *packed, size_t packed_size, void *out, size_t size)
{
    assert(packed_size <= LZ4_MAX_INPUT_SIZE && size <= LZ4_MAX_INPUT_SIZE);
    return LZ4_decompress_safe(packed, out, (int)packed_size, (int)size) == (int)size;
}
