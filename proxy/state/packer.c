/* Finds and frees tensors' state, and applies the rules that need no look at the values. */
#include "tensor.h"

#include <assert.h>

static size_t page_count(const tensor_name *name)
{
    return (name->total + GP_CHUNK - 1) / GP_CHUNK;
}

static size_t shared_size(const tensor_name *name)
{
    return sizeof(shared_tensor) + page_count(name) * sizeof(pull_slot);
}

static size_t tensor_size(const tensor_name *name)
{
    return sizeof(gp_tensor) + page_count(name) * sizeof(struct tensor_page);
}

/* The entry with this name, made of `size` zeroed bytes if it is new. NULL if there is no memory. */
static void *find_or_add(gp_store *store, gp_index *index, const tensor_name *name, size_t size)
{
    tensor_name *entry = gp_index_find(index, name); /* both kinds of tensor begin with their name */
    if (entry)
        return entry;
    entry = gp_budget_alloc(store->budget, size, false);
    if (!entry)
        return NULL;
    *entry = *name;
    if (gp_index_insert(index, entry, offsetof(tensor_name, lossless) + sizeof name->lossless))
        return entry;
    gp_budget_free(store->budget, entry, size);
    return NULL;
}

static void leave_shared(gp_store *store, shared_tensor *shared)
{
    if (--shared->links)
        return;
    for (size_t page = 0; page < page_count(&shared->name); page++)
        gp_pull_slot_clear(store, &shared->name, page, &shared->slots[page]);
    gp_index_remove(&store->shared, shared);
    gp_budget_free(store->budget, shared, shared_size(&shared->name));
}

static void free_tensor(void *entry)
{
    gp_tensor *tensor = entry;
    gp_store *store = tensor->packer->store;
    for (size_t page = 0; page < page_count(&tensor->name); page++) {
        (tensor->name.role == GP_PUSH ? gp_push_page_clear : gp_pull_page_clear)(tensor, page);
        gp_shadow_page_clear(tensor, page);
    }
    if (tensor->shared) {
        tensor->shared->far_links -= !tensor->packer->same_node;
        leave_shared(store, tensor->shared);
    }
    gp_budget_free(store->budget, tensor, tensor_size(&tensor->name));
}

void gp_packer_clear(gp_packer *packer)
{
    gp_index_clear(&packer->tensors, free_tensor);
}

static void reserve_mirrors(gp_packer *packer, gp_tensor *tensor)
{
    uint64_t cost = 0, pages = page_count(&tensor->name);
    for (size_t page = 0; page < pages; page++)
        cost += gp_mirror_cost(tensor->name.dtype, page_length(&tensor->name, page));
    if (packer->same_node || cost > packer->mirror_limit - packer->mirror_cost ||
        pages > UINT32_MAX - packer->mirrors)
        return;
    tensor->first_mirror = packer->mirrors + 1;
    packer->mirrors += (uint32_t)pages;
    packer->mirror_cost += cost;
}

static bool attach(gp_packer *packer, gp_tensor *tensor, const gp_mark *mark, const gp_treatment *treatment)
{
    tensor->packer = packer;
    tensor->treatment = *treatment;
    tensor->readers = mark->readers;
    tensor->weights = mark->weights;
    tensor->opening = mark->opening;
    if (mark->role == GP_PUSH)
        return true;
    if (mark->shared) {
        tensor->shared =
            find_or_add(packer->store, &packer->store->shared, &tensor->name, shared_size(&tensor->name));
        if (!tensor->shared)
            return false;
        tensor->shared->links++;
        tensor->shared->far_links += !packer->same_node;
    }
    reserve_mirrors(packer, tensor);
    return true;
}

/* Why a mark needs no state, if it does not. */
static gp_reason whole_tensor_rule(const gp_packer *packer, const gp_mark *mark,
                                   const gp_treatment *treatment)
{
    if (mark->exact)
        return mark->exact;
    if (mark->dtype == GP_BYTES)
        return GP_EXACT_TYPE;
    bool small = mark->total <= GP_EXACT_UP_TO;
    if (treatment->exact && (mark->role == GP_PUSH || small || packer->same_node || packer->uncoded))
        return treatment->exact;
    /* MXNet's codecs are there to give what MXNet would, wherever a worker runs. */
    if (small && !gp_is_mxnet(treatment->codec))
        return GP_EXACT_SMALL;
    if (packer->same_node && !(mark->role == GP_PULL && mark->shared) && !gp_is_mxnet(treatment->codec))
        return GP_EXACT_SAME_NODE;
    return mark->total > GP_LARGEST_TENSOR ? GP_EXACT_NO_MEMORY : GP_MAY_PACK;
}

gp_tensor *gp_packer_find(gp_packer *packer, const gp_mark *mark, gp_reason *exact)
{
    gp_treatment treatment = {.exact = GP_EXACT_LOSSLESS};
    const gp_policy *policy = packer->store->policy;
    if (!packer->lossless)
        treatment = mark->role == GP_PULL
                        ? gp_policy_treat(policy, true, mark->key, mark->dtype, mark->total)
                        : gp_policy_treat_push(policy, packer->push, mark->key, mark->dtype, mark->total);
    *exact = whole_tensor_rule(packer, mark, &treatment);
    if (*exact)
        return NULL;
    tensor_name name = {packer->process, mark->key, mark->total, mark->dtype, mark->role, !treatment.codec};
    gp_tensor *tensor = find_or_add(packer->store, &packer->tensors, &name, tensor_size(&name));
    if (tensor && !tensor->packer && !attach(packer, tensor, mark, &treatment)) {
        gp_index_remove(&packer->tensors, tensor);
        free_tensor(tensor);
        tensor = NULL;
    }
    if (tensor && treatment.exact && !tensor->first_mirror) {
        *exact = treatment.exact;
        return NULL;
    }
    if (!tensor)
        *exact = GP_EXACT_NO_MEMORY;
    return tensor;
}

size_t gp_packer_room(const gp_tensor *tensor, size_t count)
{
    gp_codec codec = tensor->treatment.codec, delta = tensor->treatment.delta_codec;
    return codec ? gp_packed_size(delta && gp_codec_bits(delta) > gp_codec_bits(codec) ? delta : codec, count)
                 : 0;
}

gp_pack_plan gp_packer_plan(gp_tensor *tensor, uint64_t offset, uint32_t count)
{
    size_t page = offset / GP_CHUNK;
    assert(offset % GP_RUN == 0 && count && offset % GP_CHUNK + count <= page_length(&tensor->name, page));
    gp_pack_plan plan = {.tensor = tensor,
                         .key = tensor->name.key,
                         .role = tensor->name.role,
                         .offset = offset,
                         .count = count,
                         .state = &tensor->pages[page]};
    if (tensor->shared) {
        plan.state = &tensor->shared->slots[page];
        plan.links = tensor->shared->links;
        plan.readers = tensor->readers;
        plan.all_near = !tensor->shared->far_links;
        tensor->shared->was_complete |= plan.readers && plan.links >= plan.readers;
        plan.was_complete = tensor->shared->was_complete;
    }
    return plan;
}

gp_packed gp_pack(const gp_pack_plan *plan, uint8_t *values, uint8_t *packed)
{
    gp_packed out =
        plan->role == GP_PUSH ? gp_pack_push(plan, values, packed) : gp_pack_pull(plan, values, packed);
    out.chunk.key = plan->key;
    return out;
}
