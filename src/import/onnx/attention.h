/* The parts that ONNX's attention operators share with Microsoft's. */
#ifndef LANNER_IMPORT_ONNX_ATTENTION_H
#define LANNER_IMPORT_ONNX_ATTENTION_H

#include "import/onnx/operators.h"
#include "ops/attention.h"

typedef enum { NO_SCORES, RAW_SCORES, CAPPED_SCORES, BIASED_SCORES, FINAL_WEIGHTS } score_stage;

typedef struct {
    value *queries, *keys, *values; /* [batch, heads, sequence, depth] */
    value *bias;                    /* added to the scores; may be NULL */
    attention_settings settings;    /* a scale of 0 stands for 1 / sqrt(depth) */
    float softcap;
    score_stage returned; /* what the node's fourth output holds */
} attention_form;

value *attend(const onnx_call *call, attention_form form);

/* Adds `penalty` to the bias wherever `allowed` is false. */
void restrict_keys(const onnx_call *call, attention_form *form, value *allowed, double penalty);
/* Each key's number less each query's: [queries, keys], int64. */
value *key_distances(const onnx_call *call, const attention_form *form);
/* Whether each key's number is below its item's length: [batch, 1, 1, keys]. */
value *keys_before(const onnx_call *call, const attention_form *form, value *lengths);

/* [batch, sequence, heads * depth] to [batch, heads, sequence, depth], and back. Splitting leaves a
 * tensor of 4 axes as it is. */
value *split_heads(const onnx_call *call, value *x, int64_t heads);
value *join_heads(const onnx_call *call, value *x);
/* Puts earlier keys or values, if there are any, before the new ones. */
value *after_past(const onnx_call *call, value *past, value *x);

/* emit_rotation(), after checking the angles. */
value *rotate(const onnx_call *call, value *x, value *cosines, value *sines, bool interleaved);

#endif
