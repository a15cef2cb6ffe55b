/* What a short-lived program may do and a library may not: exit on failure, and keep memory. */
#ifndef LANNER_CLI_PROCESS_H
#define LANNER_CLI_PROCESS_H

#include "lanner.h"

#define FORMAT_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#define LENGTH_OF(array) (sizeof(array) / sizeof *(array))

enum { EXIT_USAGE = 2 };

/* Each writes one line to standard error, with control characters made visible. */
FORMAT_LIKE(1) void complain(const char *format, ...);
FORMAT_LIKE(1) _Noreturn void die(const char *format, ...);
FORMAT_LIKE(1) _Noreturn void die_of_usage(const char *format, ...);

/* Dies with the message of a call that failed. */
void require(lanner_status status, const lanner_error *error);

/* realloc() for an array, which dies instead of failing. */
void *reallocate(void *memory, size_t count, size_t size);

/* Zeroed memory and formatted text that last until the program ends. For the main thread. */
void *keep(size_t count, size_t size);
FORMAT_LIKE(1) char *keep_text(const char *format, ...);
/* Makes room for element `count` of a kept array that began as NULL. The array may move. */
void *keep_growing(void *array, size_t count, size_t size);

typedef struct {
    const char **items;
    size_t count;
} text_list;
void add_text(text_list *list, const char *text);

/* Seconds on a steady clock. */
double seconds_now(void);

/* Shows how far long work has come, on standard error. Quick work shows nothing. */
void show_progress(size_t done, size_t total, const char *things);
/* Takes the progress line off a terminal, so that other text can be printed. */
void clear_progress(void);

#endif
