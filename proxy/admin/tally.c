#include "admin/tally.h"

#include <stdio.h>

typedef struct phrase {
    char text[160];
} phrase;

static phrase bytes(uint64_t count)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double amount = (double)count;
    size_t unit = 0;
    for (; amount >= 999.95; unit++)
        amount /= 1000;
    phrase out;
    snprintf(out.text, sizeof out.text, "%.*f %s", unit > 0, amount, units[unit]);
    return out;
}

static phrase flow(gp_flow f)
{
    phrase out;
    snprintf(out.text, sizeof out.text, "%.16s as %.16s", bytes(f.raw).text, bytes(f.wire).text);
    return out;
}

/* The largest share of what was sent exact, if it makes up a tenth of the bytes on the wire. */
static phrase exact_share(const gp_tally *tally)
{
    gp_reason largest = GP_EXACT_UNMARKED;
    for (gp_reason reason = largest; reason < GP_REASON_COUNT; reason++)
        if (tally->sent_by_reason[reason] > tally->sent_by_reason[largest])
            largest = reason;
    phrase out = {""};
    if (tally->sent_by_reason[largest] > tally->sent.wire / 10)
        snprintf(out.text, sizeof out.text, "; sent exact: %.16s of %s",
                 bytes(tally->sent_by_reason[largest]).text, gp_reason_text(largest));
    return out;
}

static const char *why_no_link(const gp_tally *tally)
{
    static const char *const causes[GP_ROUTE_LINK] = {
        [GP_ROUTE_SAME_NODE] = "every link stayed within this node",
        [GP_ROUTE_NOT_A_PEER] = "the command connected only to addresses outside link.peers",
        [GP_ROUTE_NOT_UNDER_RUN] = "the programs that it reached were not started with gradpack run",
        [GP_ROUTE_NO_SIDECAR] = "no sidecar answered on the nodes that it reached",
    };
    for (int route = GP_ROUTE_LINK - 1; route >= 0; route--)
        if (tally->connections[route])
            return causes[route];
    return "no TCP connection was captured (a static or setuid program cannot be)";
}

void gp_tally_describe(const gp_tally *tally, char *text, size_t size)
{
    if (!tally->connections[GP_ROUTE_LINK]) {
        snprintf(text, size, "nothing was saved: %s", why_no_link(tally));
        return;
    }
    uint64_t raw = tally->sent.raw + tally->received.raw, wire = tally->sent.wire + tally->received.wire;
    double ratio = wire ? (double)raw / (double)wire : 0;
    phrase verdict = {"nothing was saved"};
    if (ratio >= 1.05)
        snprintf(verdict.text, sizeof verdict.text, "%.1fx fewer bytes, %.16s saved", ratio,
                 bytes(raw - wire).text);
    snprintf(text, size, "%s: sent %s, received %s%s", verdict.text, flow(tally->sent).text,
             flow(tally->received).text, exact_share(tally).text);
}
