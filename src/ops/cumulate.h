/* Running totals along an axis. */
#ifndef LANNER_OPS_CUMULATE_H
#define LANNER_OPS_CUMULATE_H

#include "graph/builder.h"

typedef enum { CUMULATE_SUM, CUMULATE_PRODUCT, CUMULATE_LOG_SUM_EXP } cumulate_function;

typedef struct {
    cumulate_function function;
    int axis;
    bool exclusive; /* each total leaves out its own element */
    bool reverse;
} cumulate_settings;

extern const operator_record cumulate_operator;

#endif
