/* The back end and its compiled programs, as compiling and running share them. */
#ifndef LANNER_VULKAN_PROGRAM_H
#define LANNER_VULKAN_PROGRAM_H

#include "graph/backend.h"
#include "vulkan/pipelines.h"
#include "vulkan/shaders/codes.h"
#include "vulkan/store.h"

/* A constant that is uploaded once, however often it is read. */
typedef struct resident {
    const value *constant;
    block *home; /* NULL until a plan reads it */
    struct resident *next;
} resident;

typedef struct {
    backend base;
    backend *host;
    backend_settings settings;
    gpu_device *device;
    char name[16];            /* "vulkan:0" */
    lanner_type storage_type; /* of weights and of tensors that stay on the device */

    /* Loading and compiling use these. */
    uploader uploads;
    block_store weights;
    resident *residents; /* the model's large constants */

    /* Runs take turns, so all programs share one workspace and one staging buffer. */
    pthread_mutex_t run_mutex;
    gpu_buffer workspace, staging;
    uint64_t generation; /* counts the times that either was replaced */
} vulkan_backend;

typedef struct {
    block *home;
    byte_range range;
} binding;

typedef enum { COMMAND_DISPATCH, COMMAND_UPLOAD, COMMAND_DOWNLOAD } command_kind;

/* A dispatch writes slot 0 and reads the others. An upload writes slot 0, a download reads slot 1.
 */
typedef struct {
    command_kind kind;
    lanner_step step;
    binding slots[MAX_SLOTS];
    size_t staging_offset;

    pipeline_request pipeline;
    int32_t parameters[MAX_PARAMETERS];
    int parameter_count;
    int64_t groups[3];
    bool too_large; /* for the device, so it must be split */
    bool *done;     /* if set, it writes weights, and runs only until this is true */

    /* Commands of one level do not depend on each other; a barrier stands between two levels. */
    size_t level, serial;
    VkDescriptorSet descriptors;
} command;

/* A value that passes between the caller, the device and the host has a place in staging. */
typedef struct {
    const value *tensor;
    size_t offset;
} staged_value;

#define MAX_CHECKED_INPUTS 3

/* A shader cannot report bad data, so the host looks at it first, in staging. */
typedef lanner_status input_test(const node *self, const void *const *inputs, lanner_error *error);
typedef struct input_check {
    const node *node;
    input_test *test;
    size_t staged[MAX_CHECKED_INPUTS]; /* offset plus one; 0 for a constant or an unchecked input */
    struct input_check *next;
} input_check;

/* Either one submission to the device, or one program of the host. */
typedef struct {
    command **commands;
    size_t command_count;
    input_check *checks;
    command_list recorded;

    program *hosted;
    staged_value *values; /* the hosted program's inputs, then its outputs */
    void **pointers;      /* room for theirs */
    size_t input_count, output_count;
} segment;

typedef struct {
    program base;
    const graph *network;
    size_t *staged; /* by value index: the offset in staging plus one, or 0 */
    size_t workspace_bytes, staging_bytes;
    block_store constants;

    segment *segments;
    size_t segment_count;
    segment setup; /* the commands that have `done` */

    VkDescriptorPool descriptors;
    uint64_t generation; /* of the buffers that it was recorded for; 0 if it was not */
} gpu_program;

/* Whether some nodes of this operator run on the device. */
bool may_have_shader(const node *self);

program *compile_for_vulkan(backend *self, builder *build);
lanner_status run_on_vulkan(backend *self, program *code, const program_call *call,
                            lanner_error *error);
void release_vulkan_program(backend *self, program *code);

/* Makes sure that the buffers are large enough, and that the segments are recorded for them. */
lanner_status ready_program(vulkan_backend *owner, gpu_program *code, lanner_error *error);
/* Runs a segment one command at a time, and gives `ticks` each one's start and the last one's end.
 */
lanner_status time_segment(vulkan_backend *owner, const segment *part, uint64_t *ticks,
                           lanner_error *error);

#endif
