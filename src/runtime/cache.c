/* A model's bounded cache of plans. A plan is freed when the cache, its borrowers and the plans
 * made from its remainder have all let go. */
#include "runtime/plan.h"

#include <string.h>

static uint64_t mix(uint64_t hash, uint64_t word) { return (hash ^ word) * 0x9e3779b97f4a7c15u; }

static size_t known_bytes(const plan_key *key, size_t input) {
    return key->known && key->known[input] ? tensor_bytes(&key->inputs[input]) : 0;
}

static uint64_t hash_key(const plan_key *key) {
    uint64_t hash = mix((uintptr_t)key->source, (uint64_t)key->batch);
    for (size_t i = 0; i < key->source->input_count; i++)
        for (int axis = 0; axis < key->inputs[i].rank; axis++)
            hash = mix(hash, (uint64_t)key->inputs[i].shape[axis]);
    return hash;
}

static bool same_key(const plan_key *a, const plan_key *b) {
    if (a->source != b->source || a->batch != b->batch) return false;
    for (size_t i = 0; i < a->source->input_count; i++) {
        const lanner_tensor *x = &a->inputs[i], *y = &b->inputs[i];
        if (x->type != y->type || x->rank != y->rank ||
            memcmp(x->shape, y->shape, (size_t)x->rank * sizeof *x->shape) != 0)
            return false;
        if (known_bytes(a, i) && memcmp(x->data, y->data, known_bytes(a, i)) != 0) return false;
    }
    return true;
}

static void drop_reference(lanner_model *model, plan *entry) {
    while (entry && --entry->references == 0) {
        plan *parent = entry->key.parent;
        if (entry->code && model->backend->release)
            model->backend->release(model->backend, entry->code);
        arena_release(&entry->memory);
        entry = parent;
    }
}

/* A plan that holds only its own copy of the key; NULL if memory ran out. */
static plan *new_plan(const plan_key *key, uint64_t hash) {
    arena memory = {0};
    const size_t count = key->source->input_count;
    plan *entry = ARENA_NEW(&memory, plan, 1);
    lanner_tensor *inputs = arena_copy(&memory, key->inputs, count * sizeof *inputs);
    bool complete = entry && inputs;
    for (size_t i = 0; complete && i < count; i++) {
        inputs[i].data = arena_copy(&memory, inputs[i].data, known_bytes(key, i));
        complete = inputs[i].data != NULL;
    }
    if (!complete) {
        arena_release(&memory);
        return NULL;
    }
    *entry = (plan){.memory = memory, .key = *key, .hash = hash, .references = 1};
    entry->key.inputs = inputs;
    if (key->parent) key->parent->references++;
    return entry;
}

static lanner_status find_or_make(lanner_model *model, const plan_key *key, plan **result,
                                  lanner_error *error) {
    const uint64_t hash = hash_key(key);
    plan **oldest = model->plans;
    for (plan **place = model->plans; place < model->plans + MAX_CACHED_PLANS; place++) {
        *result = *place;
        if (*place && (*place)->hash == hash && same_key(&(*place)->key, key)) return LANNER_OK;
        if (!*place || (*place)->last_used < (*oldest)->last_used) oldest = place;
        if (!*place) break;
    }
    *result = new_plan(key, hash);
    if (!*result) return out_of_memory(error);
    const lanner_status status = make_plan(model, *result, error);
    drop_reference(model, status ? *result : *oldest);
    if (status == LANNER_OK) *oldest = *result;
    return status;
}

lanner_status borrow_plan(lanner_model *model, const plan_key *key, plan **result,
                          lanner_error *error) {
    lock(&model->mutex);
    const lanner_status status = find_or_make(model, key, result, error);
    if (status == LANNER_OK) {
        (*result)->references++;
        (*result)->last_used = ++model->clock;
    } else {
        *result = NULL;
    }
    unlock(&model->mutex);
    return status;
}

void return_plan(lanner_model *model, plan *borrowed) {
    if (!borrowed) return;
    lock(&model->mutex);
    drop_reference(model, borrowed);
    unlock(&model->mutex);
}

void forget_plans(lanner_model *model) {
    for (size_t i = 0; i < MAX_CACHED_PLANS; i++) drop_reference(model, model->plans[i]);
}
