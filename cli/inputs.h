/* A model's inputs, from files or made up. */
#ifndef LANNER_CLI_INPUTS_H
#define LANNER_CLI_INPUTS_H

#include "session.h"

/* --input and --batch, and --shape. */
extern const command_option input_options[], shape_options[];

/* What becomes of an input that is given no file. */
typedef enum { INPUTS_REQUIRED, INPUTS_MADE_UP, INPUTS_DESCRIBED } missing_inputs;

/* Fills the inputs of a loaded session from --input and from `files`, each "[NAME=]FILE". */
void gather_inputs(model_session *session, const char *const *files, size_t count,
                   missing_inputs missing);

/* Hands out arguments of the form "[NAME=]VALUE" among tensors: those without a name go to the
 * first tensors that are left. Returns a value or NULL for each tensor. `side` is for messages. */
const char **assign_by_name(text_list arguments, const lanner_tensor *tensors, size_t count,
                            const char *side);

/* "x [1, 3, 224, 224], mask [1, 16]" */
const char *describe_inputs(const model_session *session);

#endif
