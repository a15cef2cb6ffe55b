/* Reporting failures. Inside the library an error pointer is never NULL. */
#ifndef LANNER_BASE_STATUS_H
#define LANNER_BASE_STATUS_H

#include "lanner.h"

#include <stdarg.h>

#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

/* Returns a failed status to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const lanner_status tried_status = (call);                                                 \
        if (tried_status != LANNER_OK) return tried_status;                                        \
    } while (0)

/* Each records the failure and returns its status. */
PRINTF_LIKE(3)
lanner_status fail(lanner_error *error, lanner_status status, const char *format, ...);
lanner_status fail_with_list(lanner_error *error, lanner_status status, const char *format,
                             va_list arguments);
lanner_status out_of_memory(lanner_error *error);

/* Add context before or after the recorded message, and return its status. */
PRINTF_LIKE(2) lanner_status prefix_error(lanner_error *error, const char *format, ...);
PRINTF_LIKE(2) lanner_status append_error(lanner_error *error, const char *format, ...);

typedef struct {
    lanner_log_function *function; /* may be NULL */
    void *context;
} logger;

PRINTF_LIKE(3) void log_message(const logger *log, lanner_log_level level, const char *format, ...);

#endif
