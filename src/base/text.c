/* Byte-order marks and numbers. */
#include "base/text.h"

#include <locale.h>
#include <stdlib.h>
#include <string.h>

byte_span without_byte_order_mark(byte_span text) {
    const bool has_mark = text.size >= 3 && memcmp(text.bytes, "\xef\xbb\xbf", 3) == 0;
    return has_mark ? (byte_span){text.bytes + 3, text.size - 3} : text;
}

bool parse_float(const char *text, float *number) {
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) return false;
    char *end;
    *number = strtof_l(text, &end, plain);
    freelocale(plain);
    return end != text && !*end;
}
