/* A loaded model, as the runtime's files share it. */
#ifndef LANNER_RUNTIME_MODEL_H
#define LANNER_RUNTIME_MODEL_H

#include "base/lock.h"
#include "graph/backend.h"
#include "import/import.h"

typedef struct plan plan;

/* Plans by their keys' hashes, and in the order of their last use. */
#define PLAN_BUCKET_BITS 10
typedef struct {
    plan *buckets[1 << PLAN_BUCKET_BITS];
    plan *newest, *oldest;
    size_t count, deepest;
} plan_cache;

struct lanner_model {
    arena memory; /* holds this struct too */
    imported_model source;
    backend_settings settings;
    bool reference;
    backend *backend;
    size_t constant_bytes;
    lanner_operator_count *operators;
    size_t operator_count;

    pthread_mutex_t mutex; /* over the cache and over making a plan */
    plan_cache plans;
};

/* Completes the declared inputs and outputs, and the count of each operator. */
void describe_model(builder *build, lanner_model *model, const lanner_options *options);

/* A back end that runs each node's reference kernel in turn. */
lanner_status create_reference_backend(backend **result, lanner_error *error);

#endif
