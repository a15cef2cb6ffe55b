/* Random numbers. */
#ifndef LANNER_OPS_RANDOM_H
#define LANNER_OPS_RANDOM_H

#include "graph/builder.h"

/* Each bit of the result depends on every bit of x. */
static inline uint64_t scramble_bits(uint64_t x) {
    x *= 0x9e3779b97f4a7c15u;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
    return x ^ (x >> 31);
}

typedef struct {
    lanner_type type; /* LANNER_NO_TYPE: that of `like` */
    bool normal;      /* else uniform from 0 up to 1 */
    float scale, shift;
    bool seeded; /* each load of the model then gives the same series of results */
    float seed;
} random_settings;

/* Floats in the shape of `like`, which needs none yet; new ones in each run. Call it at import, so
 * that all plans draw from one stream. */
value *emit_random(builder *build, const random_settings *settings, value *like);

#endif
