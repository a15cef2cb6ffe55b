/* Checking a caller's inputs against the model's. */
#ifndef LANNER_RUNTIME_ARGUMENTS_H
#define LANNER_RUNTIME_ARGUMENTS_H

#include "runtime/execute.h"

typedef struct {
    lanner_tensor *inputs; /* in the model's order */
    int64_t batch;         /* items given to a model that was made for one; else 1 */
    bool *per_item;        /* for each input: whether its first axis runs over those items */
} arguments;

lanner_status match_arguments(const execution *run, const lanner_tensor *given, size_t count,
                              bool needs_data, arena *scratch, arguments *result);

#endif
