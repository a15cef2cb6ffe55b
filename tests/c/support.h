/* What every C test uses: cmocka, seeded random numbers, and comparison of floats. */
#ifndef LANNER_TESTS_SUPPORT_H
#define LANNER_TESTS_SUPPORT_H

#include "lanner.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* cmocka's short name for failing a test is also the library's for recording an error. */
#undef fail
#undef fail_msg
#define fail_test(...) (print_error(__VA_ARGS__), print_error("\n"), _fail(__FILE__, __LINE__))

/* Each program's numbers are the same on every run. */
int64_t random_between(int64_t low, int64_t high); /* both included */
float random_float(void);                          /* from -1 to 1 */
/* Exactly `count` floats from malloc, so that AddressSanitizer sees a stray read. */
float *random_floats(size_t count);

/* Each element is within `tolerance` times the largest expected magnitude; NaN matches NaN. */
void expect_close(const char *label, const float *expected, const float *found, size_t count,
                  float tolerance);

/* Prints the message of a failed call. */
void expect_ok(lanner_status status, const lanner_error *error);

#endif
