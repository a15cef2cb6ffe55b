/* Recurrent linear attention. For each token in turn, each head's state matrix S decays, gains the
 * key times the value (or with a rate, times the value's error), and is read by the queries. */
#ifndef LANNER_OPS_LINEAR_ATTENTION_H
#define LANNER_OPS_LINEAR_ATTENTION_H

#include "graph/builder.h"

/* All float32. Sequences are [batch, tokens, heads, depth]; the last two are optional. A head of a
 * sequence that has fewer than another serves a run of them. Outputs: the sequence that was read,
 * the last state and, if there is a third, every token's state. */
enum {
    LINEAR_QUERIES,
    LINEAR_KEYS,
    LINEAR_VALUES,
    LINEAR_STATE, /* [batch, heads of the values, depth of the keys, depth of the values] */
    LINEAR_DECAY, /* a factor, with a depth of 1 or that of the keys */
    LINEAR_RATE,  /* with a depth of 1 */
    LINEAR_INPUT_COUNT
};

extern const operator_record linear_attention_operator;

#endif
