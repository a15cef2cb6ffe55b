/* OpenVX's types and constants. */
#ifndef LANNER_VX_TYPES_H
#define LANNER_VX_TYPES_H

#include <VX/vx_vendors.h>

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#ifndef VX_API_ENTRY
#define VX_API_ENTRY __attribute__((visibility("default")))
#endif
#define VX_API_CALL
#define VX_CALLBACK

#define VX_MAX_LOG_MESSAGE_LEN 1024
#define VX_MAX_REFERENCE_NAME 64

#define VX_ATTRIBUTE_BASE(vendor, object) (((vendor) << 20) | ((object) << 8))
#define VX_ENUM_BASE(vendor, id) (((vendor) << 20) | ((id) << 12))

typedef char vx_char;
typedef int8_t vx_int8;
typedef uint8_t vx_uint8;
typedef int16_t vx_int16;
typedef uint16_t vx_uint16;
typedef int32_t vx_int32;
typedef uint32_t vx_uint32;
typedef int64_t vx_int64;
typedef uint64_t vx_uint64;
typedef float vx_float32;
typedef double vx_float64;
typedef size_t vx_size;
typedef uintptr_t vx_map_id;
typedef int32_t vx_enum;
typedef vx_enum vx_status;
typedef vx_enum vx_bool;

/* Each of these may be cast to vx_reference. */
typedef struct _vx_reference *vx_reference;
typedef struct _vx_context *vx_context;
typedef struct _vx_graph *vx_graph;
typedef struct _vx_node *vx_node;
typedef struct _vx_scalar *vx_scalar;
typedef struct _vx_tensor_t *vx_tensor;

typedef void(VX_CALLBACK *vx_log_callback_f)(vx_context context, vx_reference ref, vx_status status,
                                             const vx_char string[]);

typedef enum _vx_bool_e { vx_false_e, vx_true_e } vx_bool_e;

enum vx_status_e {
    VX_STATUS_MIN = -25,
    VX_ERROR_REFERENCE_NONZERO,
    VX_ERROR_MULTIPLE_WRITERS,
    VX_ERROR_GRAPH_ABANDONED,
    VX_ERROR_GRAPH_SCHEDULED,
    VX_ERROR_INVALID_SCOPE,
    VX_ERROR_INVALID_NODE,
    VX_ERROR_INVALID_GRAPH,
    VX_ERROR_INVALID_TYPE,
    VX_ERROR_INVALID_VALUE,
    VX_ERROR_INVALID_DIMENSION,
    VX_ERROR_INVALID_FORMAT,
    VX_ERROR_INVALID_LINK,
    VX_ERROR_INVALID_REFERENCE,
    VX_ERROR_INVALID_MODULE,
    VX_ERROR_INVALID_PARAMETERS,
    VX_ERROR_OPTIMIZED_AWAY,
    VX_ERROR_NO_MEMORY,
    VX_ERROR_NO_RESOURCES,
    VX_ERROR_NOT_COMPATIBLE,
    VX_ERROR_NOT_ALLOCATED,
    VX_ERROR_NOT_SUFFICIENT,
    VX_ERROR_NOT_SUPPORTED,
    VX_ERROR_NOT_IMPLEMENTED,
    VX_FAILURE,
    VX_SUCCESS,
};

enum vx_type_e {
    VX_TYPE_INVALID,
    VX_TYPE_CHAR,
    VX_TYPE_INT8,
    VX_TYPE_UINT8,
    VX_TYPE_INT16,
    VX_TYPE_UINT16,
    VX_TYPE_INT32,
    VX_TYPE_UINT32,
    VX_TYPE_INT64,
    VX_TYPE_UINT64,
    VX_TYPE_FLOAT32,
    VX_TYPE_FLOAT64,
    VX_TYPE_ENUM,
    VX_TYPE_SIZE,
    VX_TYPE_FLOAT16 = 0x00F,
    VX_TYPE_BOOL,

    VX_TYPE_REFERENCE = 0x800,
    VX_TYPE_CONTEXT,
    VX_TYPE_GRAPH,
    VX_TYPE_NODE,
    VX_TYPE_SCALAR = 0x80D,
    VX_TYPE_ERROR = 0x811,
    VX_TYPE_TENSOR = 0x815,
};

enum vx_enum_e {
    VX_ENUM_CONVERT_POLICY = 0x0A,
    VX_ENUM_MEMORY_TYPE = 0x0E,
    VX_ENUM_ACCESSOR = 0x11,
    VX_ENUM_ROUND_POLICY = 0x12,
    VX_ENUM_GRAPH_STATE = 0x15,
};

enum vx_convert_policy_e {
    VX_CONVERT_POLICY_WRAP = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_CONVERT_POLICY),
    VX_CONVERT_POLICY_SATURATE,
};

enum vx_memory_type_e {
    VX_MEMORY_TYPE_NONE = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_MEMORY_TYPE),
    VX_MEMORY_TYPE_HOST,
};

enum vx_accessor_e {
    VX_READ_ONLY = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_ACCESSOR) + 1,
    VX_WRITE_ONLY,
    VX_READ_AND_WRITE,
};

enum vx_round_policy_e {
    VX_ROUND_POLICY_TO_ZERO = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_ROUND_POLICY) + 1,
    VX_ROUND_POLICY_TO_NEAREST_EVEN,
};

enum vx_graph_state_e {
    VX_GRAPH_STATE_UNVERIFIED = VX_ENUM_BASE(VX_ID_KHRONOS, VX_ENUM_GRAPH_STATE),
    VX_GRAPH_STATE_VERIFIED,
    VX_GRAPH_STATE_RUNNING,
    VX_GRAPH_STATE_ABANDONED,
    VX_GRAPH_STATE_COMPLETED,
};

enum vx_reference_attribute_e {
    VX_REFERENCE_COUNT = VX_ATTRIBUTE_BASE(VX_ID_KHRONOS, VX_TYPE_REFERENCE), /* vx_uint32 */
    VX_REFERENCE_TYPE,                                                        /* vx_enum */
    VX_REFERENCE_NAME,                                                        /* vx_char * */
};

enum vx_graph_attribute_e {
    VX_GRAPH_NUMNODES = VX_ATTRIBUTE_BASE(VX_ID_KHRONOS, VX_TYPE_GRAPH), /* vx_uint32 */
    VX_GRAPH_STATE = VX_GRAPH_NUMNODES + 4,                              /* vx_enum */
};

enum vx_tensor_attribute_e {
    VX_TENSOR_NUMBER_OF_DIMS = VX_ATTRIBUTE_BASE(VX_ID_KHRONOS, VX_TYPE_TENSOR), /* vx_size */
    VX_TENSOR_DIMS,                 /* a vx_size for each */
    VX_TENSOR_DATA_TYPE,            /* vx_enum */
    VX_TENSOR_FIXED_POINT_POSITION, /* vx_int8 */
};

#endif
