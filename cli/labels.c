/* Label files as people save them: any line ending, a byte-order mark, UTF-16, blank lines, and a
 * class number or a WordNet id in front of each name. */
#include "labels.h"

#include "files.h"

#include <ctype.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>

static char *read_text(const char *path) {
    const file_contents file = require_contents(path);
    size_t left = file.size, room = 2 * file.size;
    char *source = file.bytes, *text = keep(room + 1, 1), *end = text;
    if (strncmp(source, "\xFF\xFE", 2) == 0 || strncmp(source, "\xFE\xFF", 2) == 0) {
        iconv_t converter = iconv_open("UTF-8", "UTF-16");
        if ((intptr_t)converter == -1 ||
            iconv(converter, &source, &left, &end, &room) == (size_t)-1)
            die("cannot read %s as UTF-16 text", path);
        iconv_close(converter);
    } else {
        memcpy(text, source, left);
    }
    free(file.bytes);
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

/* Lines without the spaces around them, up to the last that is not blank. */
static text_list split_lines(char *text) {
    text_list lines = {0};
    size_t filled = 0;
    while (*text) {
        char *line = text + strspn(text, " \t"), *end = line + strcspn(line, "\r\n");
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        while (end > line && isblank((unsigned char)end[-1])) end--;
        *end = '\0';
        add_text(&lines, line);
        if (*line) filled = lines.count;
    }
    lines.count = filled;
    return lines;
}

static void drop_blank_lines(text_list *lines) {
    size_t kept = 0;
    for (size_t i = 0; i < lines->count; i++)
        if (*lines->items[i]) lines->items[kept++] = lines->items[i];
    lines->count = kept;
}

/* The name after "12: " or "n01440764 ", or NULL if the line does not begin that way. */
static const char *after_key(const char *line, size_t index) {
    const bool wordnet = *line == 'n' && strspn(line + 1, "0123456789") == 8;
    if (!wordnet && !isdigit((unsigned char)*line)) return NULL;
    char *end;
    const size_t number = strtoul(line + wordnet, &end, 10);
    const char *name = end + strspn(end, " \t:,;");
    return (wordnet || number == index) && name > end && *name ? name : NULL;
}

static void drop_keys(text_list lines) {
    for (size_t i = 0; i < lines.count; i++)
        if (!after_key(lines.items[i], i)) return;
    for (size_t i = 0; i < lines.count; i++) lines.items[i] = after_key(lines.items[i], i);
}

const char **read_labels(const char *path, size_t classes) {
    text_list lines = split_lines(read_text(path));
    /* A blank line is a class without a name only if the count needs it. */
    if (lines.count != classes) drop_blank_lines(&lines);
    if (lines.count != classes)
        die("%s: expected a line for each of the model's %zu classes, found %zu", path, classes,
            lines.count);
    drop_keys(lines);
    return lines.items;
}
