/* One layer's weights on their way into panels, as the files that pack each format share them. */
#ifndef LANNER_CPU_PACKING_H
#define LANNER_CPU_PACKING_H

#include "cpu/weights.h"

#include <stdatomic.h>

typedef struct packing {
    const cpu_target *target;
    weight_layout layout;
    view source;  /* [groups..., depth, columns] */
    int64_t taps; /* above 1: the source's columns run over channels and then so many taps */
    const value *weights, *scale, *zeros;
    float *packed;
    arena *store;
    float *derived[MAX_DERIVED_FORMS];
    atomic_size_t pieces_left;
    atomic_bool has_special; /* a weight that is infinite or NaN */
    balance balance;         /* has its arrays if the weights are to be balanced */
} packing;

/* `weights` must be dense, but for a product's. */
packing describe_packing(const cpu_target *target, const node *layer, view weights);
size_t packed_bytes(const weight_layout *layout);
/* Where in `source` the panel with this number among all groups' has its first weight of a row. */
const char *first_source(const packing *job, const void *source, int64_t panel, int64_t row);

/* Packs some rows of the panel with this number among all groups', as floats, into `panel`.
 * Returns whether they are finite. */
bool pack_floats(const packing *job, const void *source, float *panel, int64_t number, range rows);
/* The same into the panel's place among all of them. */
bool pack_part(const packing *job, const void *source, float *packed, int64_t number, range rows);
/* Balances all of a job's panels, which are floats, if they allow it. */
void balance_panels(packing *job, float *panels);

packing describe_bytes(const cpu_target *target, const node *layer);
/* Gives the layout its arrays, zeroed. False if memory ran out. */
bool reserve_byte_sums(arena *store, packing *job);
void pack_bytes(const packing *job, range panels);

/* Changes a job's format to the target's 16-bit one, if the layer suits that. False if memory ran
 * out. */
bool choose_halves(arena *store, packing *job, const node *layer);
/* A job that is to be balanced takes all its panels at once. False if memory ran out. */
bool pack_halves(packing *job, range panels);

#endif
