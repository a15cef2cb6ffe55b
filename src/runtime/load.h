/* Turns what an importer made into a model. */
#ifndef LANNER_RUNTIME_LOAD_H
#define LANNER_RUNTIME_LOAD_H

#include "import/import.h"
#include "runtime/calibration/layers.h"

/* Fills `model` through `build`, and leaves a failure there. `options` is never NULL. */
typedef void model_source(builder *build, const lanner_options *options, void *context,
                          imported_model *model);

/* The whole of loading. Constants may borrow bytes that last until this returns. `options` and
 * `error` may be NULL, as in the public API. */
lanner_status load_model(model_source *source, void *context, const lanner_options *options,
                         lanner_model **model, lanner_error *error);

/* lanner_load(), with the float layers passed through `rewrite` unless that is NULL. */
lanner_status load_rewritten(const char *path, const lanner_options *options,
                             layer_rewriter *rewrite, void *context, lanner_model **model,
                             lanner_error *error);

#endif
