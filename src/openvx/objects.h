/* The objects behind OpenVX's handles. */
#ifndef LANNER_OPENVX_OBJECTS_H
#define LANNER_OPENVX_OBJECTS_H

#include "lanner.h"

#include <VX/vx_khr_nn.h>
#include <pthread.h>
#include <vx_amd_nn.h>
#include <vx_ext_amd.h>

#define MAX_DIMS 4
#define MAX_PARAMETERS 10
#define NOT_COPIED SIZE_MAX

/* Returns a failed status to the caller. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const vx_status tried = (call);                                                            \
        if (tried != VX_SUCCESS) return tried;                                                     \
    } while (0)

/* Every object starts with this. */
struct _vx_reference {
    uint32_t magic;
    vx_enum type;
    vx_context context;
    vx_uint32 handles, uses;     /* held by the program, and by other objects */
    vx_reference older, newer;   /* among the context's objects */
    void (*clear)(vx_reference); /* frees what it holds; may be called twice */
    size_t serial, writes;       /* the second counts changes to its contents */
    char name[VX_MAX_REFERENCE_NAME];
};

struct _vx_context {
    struct _vx_reference base;
    pthread_mutex_t lock; /* recursive; guards counts, the list, the log, maps and verification */
    vx_reference newest;
    size_t objects_made;
    vx_log_callback_f log;
};

struct _vx_scalar {
    struct _vx_reference base;
    vx_enum type;
    size_t size;
    union {
        vx_enum number; /* or an int32 */
        vx_size size;
        vx_float32 real;
        vx_nn_convolution_params_t convolution;
        vx_nn_deconvolution_params_t deconvolution;
    } value;
};

enum { N, C, H, W };

struct _vx_tensor_t {
    struct _vx_reference base;
    vx_enum type;
    vx_int8 fixed_point_position;
    vx_size dim_count, dims[MAX_DIMS];
    lanner_tensor array; /* always [N, C, H, W]; a virtual tensor has no data */
    char array_name[32];
    size_t scope; /* the serial of a virtual tensor's graph, else 0 */
    vx_map_id *maps, maps_made;
    size_t map_count;
    /* While a graph is being verified: */
    vx_node writer;
    bool is_data, declared; /* the first: some node reads it as an input, not as weights */
};

typedef struct translation translation;

/* A parameter is one letter, in lower case if it is optional. Tensors: I is an input, W weights
 * that the model takes as constants, and O an output. Scalars: E is an enum, N an int32, S a size,
 * F a float32, and C and D the parameters of a convolution and a deconvolution. */
typedef struct {
    const char *name, *signature;
    /* Checks the node and adds its like to the model. */
    vx_status (*translate)(translation *step);
} layer;

struct _vx_node {
    struct _vx_reference base;
    const layer *kind;
    vx_graph graph; /* NULL once it has left it */
    vx_reference parameters[MAX_PARAMETERS];
    size_t writes_seen[MAX_PARAMETERS]; /* of each that the model has a copy of, else NOT_COPIED */
    /* While its graph is being verified: */
    enum { UNVISITED, VISITING, VISITED } mark;
    vx_node reader;
};

struct _vx_graph {
    struct _vx_reference base;
    vx_node *nodes;
    size_t node_count;
    vx_enum state;
    bool scheduled;
    vx_status scheduled_status;
    /* Set by verification. Without outputs there is nothing to run, and there may be no model. */
    lanner_model *model;
    lanner_tensor *inputs, *results;
    vx_tensor *outputs;
    size_t input_count, output_count;
};

/* ---- references.c ---- */

/* VX_TYPE_REFERENCE stands for any type. */
bool is_live(const void *object, vx_enum type);
/* A zeroed object with one handle, or NULL. */
void *new_object(vx_context context, vx_enum type, size_t size, void (*clear)(vx_reference));
/* What a creation returns in place of an object. */
void *failure(vx_status status);
/* Logs a message about an object, and returns the status. */
__attribute__((format(printf, 3, 4))) vx_status report(void *object, vx_status status,
                                                       const char *format, ...);
/* These accept NULL. */
void start_using(void *object);
void stop_using(void *object);
/* `handle` points to a handle of any type. */
vx_status release_handle(void *handle, vx_enum type);
/* Answers a query with a value of exactly the size that was asked for. */
vx_status answer(void *result, vx_size size, const void *value, size_t value_size);

/* ---- graph.c ---- */

/* Each argument is a tensor, or points to a scalar's value. */
vx_node add_node(vx_graph graph, const layer *kind, const void *const arguments[MAX_PARAMETERS]);
#define ARGUMENTS(...) ((const void *[MAX_PARAMETERS]){__VA_ARGS__})
/* The letter of a parameter in upper case; 0 past the last. */
char role_of(vx_node node, size_t index);
void forget_model(vx_graph graph);

/* ---- verify.c ---- */

vx_status status_from(vx_graph graph, const lanner_error *error);

#endif
