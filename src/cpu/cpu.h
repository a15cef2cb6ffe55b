/* The CPU back end. */
#ifndef LANNER_CPU_CPU_H
#define LANNER_CPU_CPU_H

#include "graph/backend.h"

lanner_status create_cpu_backend(const backend_settings *settings, backend **result,
                                 lanner_error *error);

#endif
