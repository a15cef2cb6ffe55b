/* Makes a model from an imported graph: chooses its back end and hands over the weights. */
#include "runtime/load.h"

#include "base/spares.h"
#include "cpu/cpu.h"
#include "ops/layer.h"
#include "passes/passes.h"
#include "runtime/plan.h"
#include "vulkan/backend.h"

#include <stdlib.h>
#include <string.h>

/* Smaller constants are kept whether or not a node reads them. */
#define SMALLEST_DROPPED_BYTES 1024

static lanner_status parse_precision(const char *name, precision *result, lanner_error *error) {
    static const char *const names[] = {"fp32", "bf16", "fp16", "int8"};
    for (*result = PRECISION_FP32; *result < COUNT_OF(names); ++*result)
        if (!name || strcmp(name, names[*result]) == 0) return LANNER_OK;
    return fail(error, LANNER_INVALID_ARGUMENT,
                "expected the precision fp32, bf16, fp16 or int8, found \"%s\"", name);
}

/* `gpu` is -1 for the CPU. */
static lanner_status parse_device(const char *name, int *gpu, lanner_error *error) {
    *gpu = !name || strcmp(name, "cpu") == 0 ? -1 : 0;
    if (*gpu < 0 || strcmp(name, "vulkan") == 0) return LANNER_OK;
    const char *number = strncmp(name, "vulkan:", 7) == 0 ? name + 7 : "";
    const size_t digits = strspn(number, "0123456789");
    if (!digits || digits > 6 || number[digits])
        return fail(error, LANNER_INVALID_ARGUMENT,
                    "expected the device cpu, vulkan or vulkan:N, found \"%s\"", name);
    *gpu = (int)strtol(number, NULL, 10);
    return LANNER_OK;
}

static lanner_status choose_backend(lanner_model *model, const lanner_options *options,
                                    lanner_error *error) {
    backend_settings *settings = &model->settings;
    settings->log = (logger){options->log, options->log_context};
    settings->memory_budget = options->memory_budget ? options->memory_budget : physical_memory();
    TRY(choose_threads(options->threads, &settings->threads, error));
    TRY(choose_isa(&settings->isa, error));
    TRY(parse_precision(options->precision, &settings->precision, error));
    model->reference = options->reference;

    int gpu;
    TRY(parse_device(options->device, &gpu, error));
    if (gpu >= 0 && model->reference)
        return fail(error, LANNER_INVALID_ARGUMENT, "the reference kernels run only on the CPU");
    if (model->reference) return create_reference_backend(&model->backend, error);
    backend_settings host_settings = *settings;
    if (gpu >= 0) host_settings.precision = PRECISION_FP32;
    backend *host;
    TRY(create_cpu_backend(&host_settings, &host, error));
    if (gpu >= 0) return create_vulkan_backend(gpu, settings, host, &model->backend, error);
    model->backend = host;
    return LANNER_OK;
}

static void prepare_weights(builder *build, backend *device) {
    for (graph *network = build->graphs; network && device->prepare; network = network->next)
        for (size_t i = 0; i < network->node_count && build_ok(build); i++)
            build_check(build, device->prepare(device, network->nodes[i], build->error));
    if (build_ok(build) && device->finish_preparing)
        build_check(build, device->finish_preparing(device, build->error));
}

static void mark_needed_constants(const graph *network) {
    for (size_t i = 0; i < network->output_count; i++) network->outputs[i]->needed = true;
    for (size_t i = 0; i < network->node_count; i++) {
        const node *self = network->nodes[i];
        for (size_t j = 0; j < self->input_count; j++)
            if (self->inputs[j] && !(self->prepared && j == LAYER_WEIGHTS))
                self->inputs[j]->needed = true;
    }
}

/* Copies the constants that are still read out of the file, and drops the rest. */
static void settle_constants(builder *build, lanner_model *model) {
    for (graph *network = build->graphs; network; network = network->next)
        mark_needed_constants(network);
    for (value *constant = build->constants; constant; constant = constant->next_constant) {
        if (!constant->needed) continue;
        const void *mapped = constant->constant == CONSTANT_MAPPED ? constant->data : NULL;
        own_constant(build, constant);
        if (mapped && value_bytes(constant) >= SMALLEST_RELEASED_BYTES)
            release_mapped(mapped, value_bytes(constant));
        model->constant_bytes += value_bytes(constant);
    }
    for (value *constant = build->constants; constant; constant = constant->next_constant) {
        if (constant->needed || value_bytes(constant) < SMALLEST_DROPPED_BYTES) continue;
        if (constant->constant == CONSTANT_OWNED)
            arena_discard(build->memory, constant->data, value_bytes(constant));
        constant->constant = CONSTANT_PACKED;
        constant->data = NULL;
    }
}

static lanner_status fill_model(lanner_model *model, model_source *source, void *context,
                                const lanner_options *options, lanner_error *error) {
    TRY(choose_backend(model, options, error));
    builder build = {&model->memory, error, model->settings.memory_budget};
    source(&build, options, context, &model->source);
    TRY(build.status);
    build.name = build.kind = NULL;
    apply_calibration(&build, options, model->settings.precision == PRECISION_INT8);
    for (graph *network = build.graphs; network && build_ok(&build); network = network->next) {
        tidy_graph(network);
        build.graph = network;
        if (!model->reference) fold_into_weights(&build, network);
    }
    if (build_ok(&build)) prepare_weights(&build, model->backend);
    if (build_ok(&build)) settle_constants(&build, model);
    if (build_ok(&build)) describe_model(&build, model, options);
    TRY(build.status);
    log_message(&model->settings.log, LANNER_LOG_INFO,
                "loaded %zu nodes and %zu bytes of weights; %s kernels on %d threads",
                model->source.operator_count, model->constant_bytes + model->backend->weight_bytes,
                isa_name(model->settings.isa), model->settings.threads);
    return LANNER_OK;
}

lanner_status load_model(model_source *source, void *context, const lanner_options *options,
                         lanner_model **model, lanner_error *error) {
    static const lanner_options defaults;
    lanner_error unwanted;
    if (!error) error = &unwanted;
    arena memory = {0};
    *model = ARENA_NEW(&memory, lanner_model, 1);
    if (!*model) return out_of_memory(error);
    (*model)->memory = memory;
    pthread_mutex_init(&(*model)->mutex, NULL);
    const lanner_status status =
        fill_model(*model, source, context, options ? options : &defaults, error);
    if (status == LANNER_OK) return LANNER_OK;
    lanner_model_free(*model);
    *model = NULL;
    return status;
}

void lanner_model_free(lanner_model *model) {
    if (!model) return;
    forget_plans(model);
    release_spares(model);
    if (model->backend) model->backend->destroy(model->backend);
    pthread_mutex_destroy(&model->mutex);
    arena_release(&model->memory);
}
