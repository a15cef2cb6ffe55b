/* Messages, memory and progress. */
#include "process.h"

#include "text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static void print_message(const char *format, va_list arguments) {
    char message[8192];
    vsnprintf(message, sizeof message, format, arguments);
    clear_progress();
    fflush(stdout);
    fputs("lanner: ", stderr);
    print_visibly(stderr, message);
    fputc('\n', stderr);
}

void complain(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void die_of_usage(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    exit(EXIT_USAGE);
}

void require(lanner_status status, const lanner_error *error) {
    if (status != LANNER_OK) die("%s", error->message);
}

/* ---- Memory ---- */

void *reallocate(void *memory, size_t count, size_t size) {
    memory = reallocarray(memory, count ? count : 1, size ? size : 1);
    if (!memory) die("out of memory");
    return memory;
}

typedef struct kept_block {
    struct kept_block *next;
    max_align_t data[];
} kept_block;

void *keep(size_t count, size_t size) {
    static kept_block *volatile blocks; /* tells a leak checker that these are not lost */
    const bool fits = size == 0 || count < SIZE_MAX / 2 / size;
    kept_block *block = fits ? calloc(1, sizeof *block + count * size) : NULL;
    if (!block) die("out of memory");
    block->next = blocks;
    blocks = block;
    return block->data;
}

char *keep_text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = keep(size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void *keep_growing(void *array, size_t count, size_t size) {
    if (count & (count - 1)) return array; /* the capacity is the next power of two */
    void *larger = keep(count ? 2 * count : 1, size);
    return count ? memcpy(larger, array, count * size) : larger;
}

void add_text(text_list *list, const char *text) {
    list->items = keep_growing(list->items, list->count, sizeof *list->items);
    list->items[list->count++] = text;
}

/* ---- Progress ---- */

double seconds_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool progress_on_screen;

void clear_progress(void) {
    if (progress_on_screen) fputs("\r\033[K", stderr);
    progress_on_screen = false;
}

void show_progress(size_t done, size_t total, const char *things) {
    static double started, last_logged;
    const double now = seconds_now();
    if (done == 0 || started == 0) started = last_logged = now;
    clear_progress();
    /* A terminal's line is redrawn in place; a log gets a line now and then. */
    const bool terminal = isatty(STDERR_FILENO);
    if (done == 0 || done == total || now - last_logged < (terminal ? 0.5 : 2)) return;
    const double rate = (double)done / (now - started);
    fflush(stdout);
    fprintf(stderr, "%zu of %zu %s, %.1f a second, %.0f s to go%s", done, total, things, rate,
            (double)(total - done) / rate, terminal ? "" : "\n");
    progress_on_screen = terminal;
    if (!terminal) last_logged = now;
}
