/* ZeroMQ's framing, and MXNet's and BytePS's messages. */
#include "byteps_stream.h"
#include "dissecting.h"

static void seed_stream(const stream *s)
{
    begin_seed();
    for (size_t action = 0; action < 4; action++)
        seed_step(action, s->bytes, s->size);
}

static void make_seeds(void)
{
    static stream s;
    float values[8];
    random_fill(values, sizeof values);
    put_mixed_traffic(&s);
    seed_stream(&s);
    for (size_t i = 0; i < COUNT(dialects); i++) {
        put_byteps_opening(&s, dialects[i]);
        for (int message = 0; message < 4; message++)
            put_byteps_message(&s, dialects[i], message % 3 < 2, 0, values, sizeof values);
        seed_stream(&s);
    }
}
