/* A pull names the worker's own tensor, and the server writes its answer straight there, on its connection to
 * the worker. So the worker's sidecar keeps the address, and the server's offers a buffer in its place. No
 * address crosses the link, and a sidecar writes only where its own program has asked for it. */
#include "van.h"

typedef struct pull {
    uint64_t key;
    bool waiting;
    uint32_t size;
    gp_remote tensor;  /* at the worker */
    gp_region *buffer; /* at the server */
} pull;

static pull *begin(gp_van *van, gp_van *door, const gp_byteps_meta *request)
{
    pull *p = gp_van_find(&door->pulls, request->key);
    if (!p)
        p = gp_van_add(&door->pulls, request->key, sizeof *p);
    const char *fault = !p           ? "too many keys are pulled"
                        : p->waiting ? "a key is pulled again before its answer has come"
                        : !request->values_size || request->values_size > GP_VAN_LARGEST_FRAME
                            ? "a pull has no valid length"
                            : NULL;
    if (fault) {
        gp_van_fail(van, fault);
        return NULL;
    }
    p->waiting = true;
    p->size = request->values_size;
    return p;
}

static pull *end(gp_van *van, gp_van *door, const gp_byteps_meta *answer)
{
    pull *p = door ? gp_van_find(&door->pulls, answer->key) : NULL;
    if (!p || !p->waiting || answer->values_size > p->size) {
        gp_van_fail(van, door ? "an answer fits no pull that is waiting" : GP_VAN_ONE_WAY);
        return NULL;
    }
    p->waiting = false;
    return p;
}

bool gp_pull_leaves(gp_van *door, const gp_byteps_meta *request)
{
    if (!door->program.worker)
        return gp_van_fail(door, "a program pulls whose DMLC_ROLE is not worker");
    pull *p = begin(door, door, request);
    if (p)
        p->tensor = (gp_remote){request->address, request->rkey};
    return p;
}

bool gp_pull_arrives(gp_van *onward, const gp_byteps_meta *request, gp_remote *buffer)
{
    gp_van *door = gp_van_sibling(onward, LIST_FIRST(&onward->ingress->doors));
    pull *p = door ? begin(onward, door, request) : NULL;
    if (!p)
        return gp_van_fail(onward, GP_VAN_ONE_WAY);
    /* A buffer that is outgrown stays pinned, as its last answer may still be on its way out. */
    int status =
        p->buffer && p->buffer->size >= p->size ? 0 : door->verbs->pin(door->qp, p->size, true, &p->buffer);
    if (status < 0)
        return gp_van_fail(onward, gp_verbs_explain(status).text);
    *buffer = (gp_remote){(uintptr_t)p->buffer->data, p->buffer->rkey};
    return true;
}

bool gp_pull_answer_leaves(gp_van *door, const gp_byteps_meta *answer, gp_span *values)
{
    pull *p = end(door, door, answer);
    if (!p || !p->buffer || answer->address != (uintptr_t)p->buffer->data)
        return gp_van_fail(door, "an answer names another buffer than its pull did");
    *values = (gp_span){p->buffer->data, answer->values_size};
    return true;
}

bool gp_pull_answer_arrives(gp_van *onward, const gp_byteps_meta *answer, gp_remote *tensor)
{
    pull *p = end(onward, gp_van_sibling(onward, LIST_FIRST(&onward->ingress->doors)), answer);
    if (p)
        *tensor = p->tensor;
    return p;
}
