/* A loaded model together with its inputs, as the command line asks for them. */
#ifndef LANNER_CLI_SESSION_H
#define LANNER_CLI_SESSION_H

#include "command.h"

/* --threads, --precision, --device and so on, and the library's options that they stand for. */
extern const command_option model_options[];
lanner_options chosen_options(void);

typedef struct {
    const char *path;
    lanner_options options;
    bool weights_optional; /* a .param with no .bin gets zero weights */

    lanner_model *model;
    bool zero_weights;
    lanner_tensor *inputs; /* one for each of the model's; the session frees their data */
    size_t input_count;
    lanner_tensor *outputs; /* of the last run */
    size_t output_count;
} model_session;

/* Loads `path` with `options`, in place of any model that the session had. Dies of a failure. */
void load_session(model_session *session);

/* Starts the inputs as the model declares them, without data. */
void declare_inputs(model_session *session);

/* Where the user has asked for an input shape that the model's file rules out, loads the model
 * again with that shape declared. */
void admit_shape(model_session *session, const lanner_tensor *input);

/* Runs on the session's inputs. `options` may be NULL. Dies of a failure. */
void run_session(model_session *session, const lanner_run_options *options);

/* Plans for the session's inputs. Dies of a failure. */
lanner_summary describe_session(const model_session *session);

/* The name of the precision, which a calibration table changes. */
const char *precision_of(const lanner_options *options);

/* "fp32, cpu, avx512, 2 threads" */
const char *describe_setup(const model_session *session, const lanner_summary *summary);

void close_session(model_session *session);

#endif
