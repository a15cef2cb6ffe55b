/* A model's bounded cache of plans. A plan is freed when the cache, its borrowers and the plans
 * made from its remainder have all let go. */
#include "runtime/plan.h"

#include <string.h>

/* The room that is added for each plan of the longest run. A loop's body may take several. */
#define RUNS_KEPT 4

static uint64_t mix(uint64_t hash, uint64_t word) { return (hash ^ word) * 0x9e3779b97f4a7c15u; }

static size_t known_bytes(const plan_key *key, size_t input) {
    return key->known && key->known[input] ? tensor_bytes(&key->inputs[input]) : 0;
}

static uint64_t hash_key(const plan_key *key) {
    uint64_t hash = mix((uintptr_t)key->source, (uint64_t)key->batch);
    for (size_t i = 0; i < key->source->input_count; i++) {
        for (int axis = 0; axis < key->inputs[i].rank; axis++)
            hash = mix(hash, (uint64_t)key->inputs[i].shape[axis]);
        if (known_bytes(key, i)) hash = mix(hash, *(const uint8_t *)key->inputs[i].data);
    }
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
    if (key->parent) {
        key->parent->references++;
        entry->depth = key->parent->depth + key->parent->loop_count + 1;
    }
    return entry;
}

static plan **bucket_of(plan_cache *cache, uint64_t hash) {
    return &cache->buckets[hash >> (64 - PLAN_BUCKET_BITS)];
}

static void leave_order(plan_cache *cache, plan *entry) {
    *(entry->newer ? &entry->newer->older : &cache->newest) = entry->older;
    *(entry->older ? &entry->older->newer : &cache->oldest) = entry->newer;
}

static void make_newest(plan_cache *cache, plan *entry) {
    entry->newer = NULL;
    entry->older = cache->newest;
    *(cache->newest ? &cache->newest->newer : &cache->oldest) = entry;
    cache->newest = entry;
}

static void forget_oldest(lanner_model *model) {
    plan_cache *cache = &model->plans;
    plan *entry = cache->oldest, **link = bucket_of(cache, entry->hash);
    while (*link != entry) link = &(*link)->next_in_bucket;
    *link = entry->next_in_bucket;
    leave_order(cache, entry);
    cache->count--;
    drop_reference(model, entry);
}

static void keep_plan(lanner_model *model, plan *entry) {
    plan_cache *cache = &model->plans;
    cache->deepest = MAX(cache->deepest, entry->depth);
    if (cache->count >= MAX_CACHED_PLANS + RUNS_KEPT * cache->deepest) forget_oldest(model);
    plan **bucket = bucket_of(cache, entry->hash);
    entry->next_in_bucket = *bucket;
    *bucket = entry;
    cache->count++;
}

/* The result is in the cache, but has no place in its order of use. */
static lanner_status find_or_make(lanner_model *model, const plan_key *key, plan **result,
                                  lanner_error *error) {
    const uint64_t hash = hash_key(key);
    for (*result = *bucket_of(&model->plans, hash); *result; *result = (*result)->next_in_bucket) {
        if ((*result)->hash != hash || !same_key(&(*result)->key, key)) continue;
        leave_order(&model->plans, *result);
        return LANNER_OK;
    }
    *result = new_plan(key, hash);
    if (!*result) return out_of_memory(error);
    const lanner_status status = make_plan(model, *result, error);
    if (status == LANNER_OK) keep_plan(model, *result);
    else drop_reference(model, *result);
    return status;
}

lanner_status borrow_plan(lanner_model *model, const plan_key *key, plan **result,
                          lanner_error *error) {
    lock(&model->mutex);
    const lanner_status status = find_or_make(model, key, result, error);
    if (status == LANNER_OK) {
        (*result)->references++;
        make_newest(&model->plans, *result);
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
    while (model->plans.oldest) forget_oldest(model);
}
