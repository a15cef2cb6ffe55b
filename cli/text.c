/* Escaping, readable numbers and tables. main() sets a UTF-8 locale for the wide characters. */
#include "text.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

/* Returns the bytes in the next character, or 0 if they are not UTF-8. */
static size_t next_character(const char *text, wchar_t *character) {
    const size_t length = mbrtowc(character, text, strnlen(text, 4), &(mbstate_t){0});
    return length <= 4 && *character <= 0x10FFFF ? length : 0;
}

static bool reorders_text(wchar_t character) {
    return (character >= 0x202A && character <= 0x202E) ||
           (character >= 0x2066 && character <= 0x2069);
}

size_t print_visibly(FILE *stream, const char *text) {
    size_t columns = 0;
    while (*text) {
        wchar_t character;
        const size_t length = next_character(text, &character);
        if (length && wcwidth(character) >= 0 && !reorders_text(character)) {
            if (stream) fwrite(text, 1, length, stream);
            columns += (size_t)wcwidth(character);
            text += length;
        } else {
            if (stream) fprintf(stream, "\\x%02x", (unsigned char)*text);
            columns += 4;
            text++;
        }
    }
    return columns;
}

void print_json_text(FILE *stream, const char *before, const char *text) {
    fprintf(stream, "%s%s", before, text ? "\"" : "null");
    if (!text) return;
    while (*text) {
        wchar_t character;
        const size_t length = next_character(text, &character);
        if (!length) fputs("\\ufffd", stream);
        else if (character == '"' || character == '\\') fprintf(stream, "\\%c", *text);
        else if (character <= 0xFFFF && (wcwidth(character) < 0 || reorders_text(character)))
            fprintf(stream, "\\u%04x", (unsigned)character);
        else fwrite(text, 1, length, stream);
        text += length ? length : 1;
    }
    fputc('"', stream);
}

void print_json_number(FILE *stream, const char *before, double number) {
    if (!isfinite(number)) fprintf(stream, "%snull", before);
    else fprintf(stream, "%s%.*g", before, number == floor(number) ? 17 : 9, number);
}

void print_json_tensors(const char *before, const lanner_tensor *tensors, size_t count) {
    printf("%s[", before);
    for (const lanner_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
        print_json_text(stdout, tensor > tensors ? ", {\"name\": " : "{\"name\": ", tensor->name);
        print_json_text(stdout,
                        ", \"type\": ", tensor->type ? lanner_type_name(tensor->type) : NULL);
        fputs(tensor->rank < 0 ? ", \"shape\": null" : ", \"shape\": [", stdout);
        for (int axis = 0; axis < tensor->rank; axis++)
            print_json_number(stdout, axis ? ", " : "",
                              tensor->shape[axis] < 0 ? NAN : (double)tensor->shape[axis]);
        fputs(tensor->rank < 0 ? "}" : "]}", stdout);
    }
    putchar(']');
}

static void set_bold(bool bold) {
    if (isatty(STDOUT_FILENO) && !getenv("NO_COLOR")) fputs(bold ? "\033[1m" : "\033[0m", stdout);
}

void print_title(const char *title) {
    set_bold(true);
    print_visibly(stdout, title);
    set_bold(false);
    putchar('\n');
}

/* ---- Numbers ---- */

static const char *with_prefix(double amount, const char *unit) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P", "E"};
    size_t power = 0;
    for (; amount >= 999.5 && power + 1 < LENGTH_OF(prefixes); power++) amount /= 1000;
    return keep_text("%.3g%s%s%s", amount, power || *unit ? " " : "", prefixes[power], unit);
}

const char *readable_count(double count) { return with_prefix(count, ""); }

const char *readable_bytes(size_t bytes) { return with_prefix((double)bytes, "B"); }

const char *readable_shape(const lanner_tensor *tensor) {
    if (tensor->rank < 0) return "[...]";
    char sizes[LANNER_MAX_RANK * 24] = "", *end = sizes;
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (axis) end = stpcpy(end, ", ");
        if (tensor->shape[axis] < 0) end = stpcpy(end, "?");
        else end += sprintf(end, "%" PRId64, tensor->shape[axis]);
    }
    return keep_text("[%s]", sizes);
}

const char *readable_bar(double share, int columns) {
    static const char *const parts[] = {"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"};
    char *bar = keep((size_t)columns + 1, sizeof "█"), *end = bar;
    long eighths = lround(fmin(fmax(share, 0), 1) * columns * 8);
    for (; eighths >= 8; eighths -= 8) end = stpcpy(end, "█");
    stpcpy(end, parts[eighths]);
    return bar;
}

/* ---- Tables ---- */

void add_cells(text_table *table, const char *const *cells) {
    for (size_t i = 0; table->alignments[i]; i++) add_text(&table->cells, cells[i] ? cells[i] : "");
}

static void print_row(const text_table *table, const char *const *cells, const size_t *widths) {
    fputs(table->indent ? table->indent : "", stdout);
    size_t owed = 0; /* spaces that are printed only if text follows */
    for (size_t i = 0; table->alignments[i]; i++) {
        const size_t width = print_visibly(NULL, cells[i]);
        const size_t slack = widths[i] > width ? widths[i] - width : 0;
        const bool right = table->alignments[i] == 'r';
        if (width) {
            printf("%*s", (int)(owed + (right ? slack : 0)), "");
            print_visibly(stdout, cells[i]);
            owed = 0;
        }
        if (widths[i]) owed += 2 + (right && width ? 0 : slack);
    }
}

void print_table(const text_table *table) {
    enum { WIDEST_COLUMN = 64 }; /* a longer cell pushes only its own row aside */
    const size_t columns = strlen(table->alignments);
    size_t *widths = keep(columns, sizeof *widths);
    for (size_t i = 0; i < table->cells.count; i++) {
        size_t width = print_visibly(NULL, table->cells.items[i]);
        if (width > WIDEST_COLUMN) width = WIDEST_COLUMN;
        if (width > widths[i % columns]) widths[i % columns] = width;
    }
    for (size_t i = 0; i < table->cells.count; i += columns) {
        const bool bold = i == 0 && table->headed;
        if (bold) set_bold(true);
        print_row(table, table->cells.items + i, widths);
        if (bold) set_bold(false);
        putchar('\n');
    }
}
