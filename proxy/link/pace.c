#include "pace.h"

/* One reading of a link's rate says little: a shaper lets bursts through, and a busy peer holds up a fast
 * link. So readings vote. Up to a third are bursts on a shaped link, and few are slow on a fast one. */
enum {
    FAST_ABOVE = 32,
    MOST_VOTES = 128, /* a fast link's reserve, for spells in which its peer gets no core */
    SLOW_VOTES = 4,
    TELLING_BYTES = 4096, /* between two readings */
};

#define REMEMBERED_BYTES 64e6
#define USUAL_BYTES 4e6 /* a guess to start from, at a GB a second */
#define MARGIN 2.0      /* the coders may take half of a core from the trainer, and no more */

void gp_pace_add_coding(gp_pace *pace, size_t bytes, double seconds)
{
    double kept = 1 - (double)bytes / REMEMBERED_BYTES;
    pace->bytes = pace->bytes * kept + (double)bytes;
    pace->seconds = pace->seconds * kept + seconds;
}

bool gp_pace_wants_rate(gp_pace *pace, size_t sent, uint64_t now_ms)
{
    bool unanimous = pace->fast_votes == 0 || pace->fast_votes == MOST_VOTES;
    pace->unasked += sent;
    if (pace->unasked < TELLING_BYTES || (unanimous && pace->asked_ms == now_ms))
        return false;
    pace->unasked = 0;
    pace->asked_ms = now_ms;
    return true;
}

static bool is_slow(const gp_pace *pace)
{
    return pace->fast_votes <= FAST_ABOVE;
}

/* Winning brings the whole reserve, or the choice would waver. */
static void vote_fast(gp_pace *pace)
{
    if (pace->fast_votes == FAST_ABOVE)
        pace->fast_votes = MOST_VOTES;
    else if (pace->fast_votes < MOST_VOTES)
        pace->fast_votes++;
}

/* The kernel repeats a reading until it has another, and one hold-up must not outvote a fast link. */
static void vote_slow(gp_pace *pace, bool repeated)
{
    int votes = repeated && !is_slow(pace) ? 1 : SLOW_VOTES;
    pace->fast_votes = pace->fast_votes > votes ? pace->fast_votes - votes : 0;
}

void gp_pace_add_link_rate(gp_pace *pace, uint64_t rate)
{
    double coding_rate = (pace->bytes + USUAL_BYTES) / (pace->seconds + USUAL_BYTES / 1e9);
    if ((double)rate * MARGIN > coding_rate)
        vote_fast(pace);
    else if (rate)
        vote_slow(pace, rate == pace->last_rate);
    pace->last_rate = rate;
}

gp_coders gp_pace_coders(const gp_pace *pace, gp_effort lz4, gp_effort entropy)
{
    bool slow = is_slow(pace);
    return (gp_coders){.lz4 = lz4 == GP_ALWAYS || (lz4 == GP_WHERE_IT_PAYS && slow),
                       .entropy = entropy == GP_ALWAYS || (entropy == GP_WHERE_IT_PAYS && slow)};
}
