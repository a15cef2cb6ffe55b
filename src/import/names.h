/* Keeping a file's names. Running out of memory is a failure of the builder. */
#ifndef LANNER_IMPORT_NAMES_H
#define LANNER_IMPORT_NAMES_H

#include "base/names.h"
#include "graph/builder.h"

#include <stdio.h>
#include <string.h>

static inline void remember_name(builder *build, name_table *table, arena *memory, const char *name,
                                 void *item) {
    if (build_ok(build) && !set_name(table, memory, name, item))
        build_check(build, out_of_memory(build->error));
}

/* A copy that lives as long as the graph; "" after any failure. */
static inline const char *copy_name(builder *build, const char *name) {
    char *copy = BUILD_NEW(build, char, strlen(name) + 1);
    return copy ? memcpy(copy, name, strlen(name) + 1) : "";
}

static inline const char *name_from_number(builder *build, int64_t number) {
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", (long long)number);
    return copy_name(build, digits);
}

#endif
