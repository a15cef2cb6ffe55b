/* Parses the text of an ncnn .param file. */
#include "import/ncnn/param.h"

#include "base/half.h"
#include "base/text.h"
#include "ops/elements.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "7767517"
#define BLANKS " \t\v\f"

/* Works on a copy of the file, which it cuts into terminated words. */
typedef struct {
    builder *build;
    char *rest; /* the lines to come; NULL after the last */
    char *line; /* what is left of this one */
    size_t line_number;
} scanner;

static void fail_line(scanner *scan, const char *expected, const char *found) {
    if (found)
        build_fail(scan->build, LANNER_INVALID_MODEL, "line %zu: expected %s, found \"%.64s\"",
                   scan->line_number, expected, found);
    else
        build_fail(scan->build, LANNER_INVALID_MODEL, "line %zu: expected %s, found the line's end",
                   scan->line_number, expected);
}

/* Moves to the next line that is not blank. */
static bool next_line(scanner *scan) {
    while (scan->rest) {
        scan->line = scan->rest + strspn(scan->rest, BLANKS);
        scan->line_number++;
        char *end = scan->line + strcspn(scan->line, "\r\n");
        scan->rest = *end ? end + 1 + (end[0] == '\r' && end[1] == '\n') : NULL;
        *end = '\0';
        if (*scan->line) return true;
    }
    return false;
}

/* NULL at the end of the line. A quoted value may hold blanks. */
static char *next_word(scanner *scan, bool is_parameter) {
    char *word = scan->line + strspn(scan->line, BLANKS);
    if (!*word) return NULL;
    char *end = word + strcspn(word, "=" BLANKS);
    if (is_parameter && end[0] == '=' && end[1] == '"') end += 2 + strcspn(end + 2, "\"");
    end += strcspn(end, BLANKS);
    scan->line = end + (*end != '\0');
    *end = '\0';
    return word;
}

static bool read_integer_word(const char *text, int64_t low, int64_t high, int64_t *number) {
    if (!text) return false;
    char *end;
    *number = strtoll(text, &end, 10);
    return end != text && !*end && *number >= low && *number <= high;
}

static size_t read_count(scanner *scan, const char *what, int64_t most) {
    const char *word = next_word(scan, false);
    int64_t count;
    if (read_integer_word(word, 0, most, &count)) return (size_t)count;
    fail_line(scan, what, word);
    return 0;
}

/* ncnn's own tools write some floats as the integers that have their bits. Those are all large. */
static float integer_as_float(int32_t integer) {
    const float bits = float_from_bits((uint32_t)integer);
    return llabs(integer) >= 1 << 29 && isfinite(bits) ? bits : (float)integer;
}

/* Returns whether it is written as a float. Integers past 32 bits saturate: converters write
 * INT64_MAX for the open end of a slice. */
static bool read_item(scanner *scan, const char *text, int32_t *integer, float *real) {
    int64_t wide;
    if (read_integer_word(text, INT64_MIN, INT64_MAX, &wide)) {
        *integer = (int32_t)clamp(wide, INT32_MIN, INT32_MAX);
        *real = integer_as_float(*integer);
        return false;
    }
    if (!parse_float(text, real)) fail_line(scan, "a number", text);
    write_real(LANNER_INT32, integer, 0, *real);
    return true;
}

/* A list may end with a comma. */
static void read_items(scanner *scan, char *text, bool is_old_array, parameter *entry) {
    size_t most = 1;
    for (const char *at = text; *at; at++) most += *at == ',';
    int32_t *items = BUILD_NEW(scan->build, int32_t, most);
    float *floats = BUILD_NEW(scan->build, float, most);
    if (!floats) return;
    size_t count = 0;
    for (const char *item; (item = strsep(&text, ",")) && (*item || text || !count); count++)
        entry->is_float |= read_item(scan, item, &items[count], &floats[count]);
    entry->items = items + is_old_array;
    entry->floats = floats + is_old_array;
    entry->count = count - is_old_array;
    if (is_old_array && (items[0] < 0 || (size_t)items[0] != entry->count))
        build_fail(scan->build, LANNER_INVALID_MODEL,
                   "line %zu: expected %d items in array %d, found %zu", scan->line_number,
                   items[0], entry->key, entry->count);
}

static bool is_string(const char *text) {
    float number;
    const bool is_letter = (*text | 0x20) >= 'a' && (*text | 0x20) <= 'z';
    return *text == '"' || (is_letter && !parse_float(text, &number));
}

parameter *cleared_parameter(builder *build, ncnn_layer *layer, int key) {
    parameter **link = &layer->parameters;
    while (*link && (*link)->key != key) link = &(*link)->next;
    if (!*link) *link = BUILD_NEW(build, parameter, 1);
    if (*link) **link = (parameter){.key = key, .next = (*link)->next};
    return *link;
}

static void read_parameter(scanner *scan, char *word, ncnn_layer *layer) {
    char *text = word;
    strsep(&text, "=");
    int64_t key;
    if (!text || !(read_integer_word(word, 0, KEY_COUNT - 1, &key) ||
                   read_integer_word(word, OLD_ARRAY_KEY - KEY_COUNT + 1, OLD_ARRAY_KEY, &key))) {
        fail_line(scan, "key=value with a key from 0 to 31", word);
        return;
    }
    parameter *entry =
        cleared_parameter(scan->build, layer, (int)(key < 0 ? OLD_ARRAY_KEY - key : key));
    if (!entry) return;
    if (key < 0 || !is_string(text)) {
        read_items(scan, text, key < 0, entry);
        return;
    }
    text += *text == '"';
    entry->text = strsep(&text, "\"");
}

static const char **read_names(scanner *scan, size_t count) {
    const char **names = BUILD_NEW(scan->build, const char *, count);
    for (size_t i = 0; i < count && build_ok(scan->build); i++)
        if (!(names[i] = next_word(scan, false))) fail_line(scan, "the name of a blob", NULL);
    return names;
}

static void read_layer(scanner *scan, ncnn_layer *layer) {
    const int64_t most_blobs = (int64_t)strlen(scan->line);
    layer->unit = "line";
    layer->place = scan->line_number;
    layer->kind = next_word(scan, false);
    if (!(layer->name = next_word(scan, false))) fail_line(scan, "the name of a layer", NULL);
    layer->input_count = read_count(scan, "the number of inputs", most_blobs);
    layer->output_count = read_count(scan, "the number of outputs", most_blobs);
    layer->inputs = read_names(scan, layer->input_count);
    layer->outputs = read_names(scan, layer->output_count);
    for (char *word; build_ok(scan->build) && (word = next_word(scan, true));)
        read_parameter(scan, word, layer);
}

/* Returns the number of layers. */
static size_t read_header(scanner *scan) {
    const char *magic = next_line(scan) ? next_word(scan, false) : NULL;
    if (!magic || strcmp(magic, MAGIC) != 0)
        fail_line(scan, MAGIC ", which starts an ncnn .param file", magic);
    next_line(scan);
    const size_t count = read_count(scan, "the number of layers", INT32_MAX);
    read_count(scan, "the number of blobs", INT32_MAX);
    return count;
}

ncnn_layer *new_layers(builder *build, size_t declared, byte_span file) {
    if (declared > MAX_NODES)
        build_fail(build, LANNER_LIMIT_EXCEEDED, "the file has more than %d layers", MAX_NODES);
    return BUILD_NEW(build, ncnn_layer, MIN(declared, file.size));
}

/* As in ncnn, lines beyond the declared number of layers are ignored. */
ncnn_layer *read_text_layers(builder *build, byte_span file, size_t *count) {
    *count = 0;
    file = without_byte_order_mark(file);
    scanner scan = {.build = build, .rest = build_array(build, size_sum(file.size, 1), 1)};
    if (!scan.rest) return NULL;
    if (file.size) memcpy(scan.rest, file.bytes, file.size);
    const size_t declared = read_header(&scan);
    ncnn_layer *layers = new_layers(build, declared, file);
    for (size_t i = 0; i < declared && build_ok(build); i++) {
        if (next_line(&scan)) read_layer(&scan, &layers[i]);
        else
            build_fail(build, LANNER_INVALID_MODEL,
                       "the .param file is truncated: expected %zu layers, found %zu", declared, i);
    }
    if (build_ok(build)) *count = declared;
    return layers;
}

const parameter *find_parameter(const ncnn_layer *layer, int key) {
    static const parameter absent;
    for (const parameter *entry = layer->parameters; entry; entry = entry->next)
        if (entry->key == key) return entry;
    return &absent;
}
