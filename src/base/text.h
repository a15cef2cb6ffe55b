/* Reading text as people save it. */
#ifndef LANNER_BASE_TEXT_H
#define LANNER_BASE_TEXT_H

#include "base/file.h"

byte_span without_byte_order_mark(byte_span text);

/* Reads all of `text` as a number with a decimal point, whatever the locale. */
bool parse_float(const char *text, float *number);

#endif
