/* Compares the CPU back end with the reference kernels, on every instruction set that is at hand.
 */
#ifndef LANNER_TESTS_CPU_SUPPORT_H
#define LANNER_TESTS_CPU_SUPPORT_H

#include "layer_recipes.h"

/* Some step of some round must have this kernel, unless it is NULL. LANNER_TEST_ROUNDS multiplies
 * the rounds. */
void expect_tuned(network_recipe *recipe, struct wishes wished, int rounds, const char *kernel,
                  float tolerance);

#endif
