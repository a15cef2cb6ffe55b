/* Formats error and log messages. */
#include "base/status.h"

#include <stdio.h>
#include <string.h>

lanner_status fail_with_list(lanner_error *error, lanner_status status, const char *format,
                             va_list arguments) {
    error->status = status;
    vsnprintf(error->message, sizeof error->message, format, arguments);
    return status;
}

lanner_status fail(lanner_error *error, lanner_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fail_with_list(error, status, format, arguments);
    va_end(arguments);
    return status;
}

lanner_status out_of_memory(lanner_error *error) {
    return fail(error, LANNER_OUT_OF_MEMORY, "out of memory");
}

lanner_status prefix_error(lanner_error *error, const char *format, ...) {
    const lanner_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    fail_with_list(error, cause.status, format, arguments);
    va_end(arguments);
    return append_error(error, "%s", cause.message);
}

lanner_status append_error(lanner_error *error, const char *format, ...) {
    const size_t used = strlen(error->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message + used, sizeof error->message - used, format, arguments);
    va_end(arguments);
    return error->status;
}

void log_message(const logger *log, lanner_log_level level, const char *format, ...) {
    if (!log->function) return;
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log->function(log->context, level, message);
}
