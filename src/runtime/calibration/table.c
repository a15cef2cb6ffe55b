/* Reads and writes calibration tables. */
#include "runtime/calibration/table.h"

#include "base/limits.h"
#include "base/sizes.h"
#include "base/text.h"

#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VERSION "1"
#define MOST_WORDS 4
#define LONGEST_WORD 63

table_entry *add_entry(calibration_table *table, const char *key) {
    table_entry *entry = ARENA_NEW(&table->memory, table_entry, 1);
    table_entry **entries =
        arena_grow(&table->memory, table->entries, table->count, sizeof(table_entry *));
    if (!entry || !entries) return NULL;
    memcpy(entry->key, key, KEY_DIGITS);
    table->entries = entries;
    entries[table->count++] = entry;
    return set_name(&table->by_key, &table->memory, entry->key, entry) ? entry : NULL;
}

/* The words before any comment. Too many, or one too long, make the count exceed MOST_WORDS. */
typedef struct {
    char words[MOST_WORDS][LONGEST_WORD + 1];
    size_t count;
} table_line;

static bool ends_line(uint8_t c) { return c == '\n' || c == '\r'; }

static table_line take_line(byte_span *text) {
    table_line line = {0};
    size_t at = 0, length = 0;
    for (; at < text->size && !ends_line(text->bytes[at]) && text->bytes[at] != '#'; at++) {
        const uint8_t c = text->bytes[at];
        length = c == ' ' || c == '\t' ? 0 : length + 1;
        line.count += length == 1;
        if (length > LONGEST_WORD || !c) line.count = MOST_WORDS + 1;
        if (length && line.count <= MOST_WORDS) line.words[line.count - 1][length - 1] = (char)c;
    }
    while (at < text->size && !ends_line(text->bytes[at])) at++;
    if (at + 1 < text->size && text->bytes[at] == '\r' && text->bytes[at + 1] == '\n') at++;
    at = MIN(at + 1, text->size);
    *text = (byte_span){text->bytes + at, text->size - at};
    return line;
}

static bool has_word(const table_line *line, size_t index, const char *word) {
    return strcmp(line->words[index], word) == 0;
}

static bool is_heading(const table_line *line) {
    return line->count == 3 && has_word(line, 0, "lanner") && has_word(line, 1, "calibration");
}

static lanner_status check_heading(const table_line *line, lanner_error *error) {
    if (!is_heading(line))
        return fail(error, LANNER_INVALID_ARGUMENT,
                    "expected \"lanner calibration " VERSION
                    "\" in UTF-8; this is not a table from "
                    "`lanner calibrate`");
    if (has_word(line, 2, VERSION)) return LANNER_OK;
    return fail(error, LANNER_UNSUPPORTED, "expected a table of version " VERSION ", found %s",
                line->words[2]);
}

static lanner_status parse_bound(const char *word, float *bound, lanner_error *error) {
    if (parse_float(word, bound) && fabsf(*bound) < 1e37f) return LANNER_OK;
    return fail(error, LANNER_INVALID_ARGUMENT, "expected a number such as -1.25, found \"%s\"",
                word);
}

static lanner_status parse_entry(const table_line *line, calibration_table *table,
                                 lanner_error *error) {
    const char *key = line->words[0];
    const bool is_int8 = has_word(line, 1, "int8");
    if (line->count != MOST_WORDS || (!is_int8 && !has_word(line, 1, "float")) ||
        strspn(key, "0123456789abcdef") != KEY_DIGITS || key[KEY_DIGITS])
        return fail(error, LANNER_INVALID_ARGUMENT,
                    "expected a layer's key, int8 or float, and two numbers");
    if (find_name(&table->by_key, key))
        return fail(error, LANNER_INVALID_ARGUMENT, "the key %s stands twice", key);
    if (table->count == MAX_NODES)
        return fail(error, LANNER_LIMIT_EXCEEDED, "there are more than %d layers", MAX_NODES);
    table_entry *entry = add_entry(table, key);
    if (!entry) return out_of_memory(error);
    entry->is_int8 = is_int8;
    TRY(parse_bound(line->words[2], &entry->low, error));
    TRY(parse_bound(line->words[3], &entry->high, error));
    if (entry->low <= entry->high) return LANNER_OK;
    return fail(error, LANNER_INVALID_ARGUMENT, "expected the lower bound first");
}

lanner_status parse_table(byte_span text, calibration_table *table, lanner_error *error) {
    text = without_byte_order_mark(text);
    bool has_begun = false, has_ended = false;
    for (size_t number = 1; text.size; number++) {
        const table_line line = take_line(&text);
        if (!line.count) continue;
        lanner_status status = LANNER_OK;
        if (has_ended)
            status = fail(error, LANNER_INVALID_ARGUMENT, "expected nothing after \"end\"");
        else if (!has_begun) status = check_heading(&line, error);
        else if (line.count == 1 && has_word(&line, 0, "end")) has_ended = true;
        else status = parse_entry(&line, table, error);
        if (status != LANNER_OK) return prefix_error(error, "line %zu: ", number);
        has_begun = true;
    }
    if (has_ended) return LANNER_OK;
    return fail(error, LANNER_INVALID_ARGUMENT, "the table is %s",
                has_begun ? "cut short: it has no \"end\"" : "empty");
}

lanner_status read_table(const char *path, calibration_table *table, lanner_error *error) {
    file_set files = {0};
    byte_span text;
    lanner_status status = map_file(&files, path, &text, error);
    if (status == LANNER_OK && parse_table(text, table, error) != LANNER_OK)
        status = prefix_error(error, "%.300s: ", path);
    close_files(&files);
    return status;
}

lanner_status check_replaceable(const char *path, lanner_error *error) {
    if (access(path, F_OK) != 0) return LANNER_OK;
    file_set files = {0};
    byte_span text = {0};
    table_line line = {0};
    const lanner_status status = map_file(&files, path, &text, error);
    if (status == LANNER_OK)
        for (text = without_byte_order_mark(text); text.size && !line.count;)
            line = take_line(&text);
    close_files(&files);
    if (!line.count || is_heading(&line)) return status;
    return fail(error, LANNER_INVALID_ARGUMENT,
                "the table would replace %.300s, which is not a calibration table", path);
}

static void print_table(FILE *stream, const calibration_table *table) {
    fputs("lanner calibration " VERSION "\n", stream);
    for (size_t i = 0; i < table->count; i++) {
        const table_entry *entry = table->entries[i];
        fprintf(stream, "%s %-5s %14.9g %14.9g  # ", entry->key, entry->is_int8 ? "int8" : "float",
                entry->low, entry->high);
        for (const char *c = entry->name; *c; c++) fputc(*c >= ' ' && *c <= '~' ? *c : '?', stream);
        fputc('\n', stream);
    }
    fputs("end\n", stream);
}

lanner_status write_table(const char *path, const calibration_table *table, lanner_error *error) {
    char *text = NULL;
    size_t size = 0;
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    FILE *stream = plain ? open_memstream(&text, &size) : NULL;
    bool is_whole = false;
    if (stream) {
        const locale_t callers = uselocale(plain);
        print_table(stream, table);
        uselocale(callers);
        is_whole = !ferror(stream);
        is_whole &= fclose(stream) == 0 && text;
    }
    if (plain) freelocale(plain);
    const lanner_status status =
        is_whole ? replace_whole_file(path, (byte_span){(const uint8_t *)text, size}, error)
                 : out_of_memory(error);
    free(text);
    return status;
}
