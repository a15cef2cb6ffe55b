/* Scalars and tensors, and the program's access to their contents. */
#include "objects.h"

#include <stdio.h>
#include <stdlib.h>

static lanner_type element_type(vx_enum type) {
    static const lanner_type types[] = {
        [VX_TYPE_INT8] = LANNER_INT8,       [VX_TYPE_UINT8] = LANNER_UINT8,
        [VX_TYPE_INT16] = LANNER_INT16,     [VX_TYPE_UINT16] = LANNER_UINT16,
        [VX_TYPE_INT32] = LANNER_INT32,     [VX_TYPE_UINT32] = LANNER_UINT32,
        [VX_TYPE_INT64] = LANNER_INT64,     [VX_TYPE_UINT64] = LANNER_UINT64,
        [VX_TYPE_FLOAT32] = LANNER_FLOAT32, [VX_TYPE_FLOAT64] = LANNER_FLOAT64,
        [VX_TYPE_FLOAT16] = LANNER_FLOAT16};
    return type >= 0 && type <= VX_TYPE_FLOAT16 ? types[type] : LANNER_NO_TYPE;
}

static size_t scalar_size(vx_enum type) {
    switch (type) {
    case VX_TYPE_CHAR: return sizeof(vx_char);
    case VX_TYPE_ENUM:
    case VX_TYPE_BOOL: return sizeof(vx_enum);
    case VX_TYPE_SIZE: return sizeof(vx_size);
    case VX_TYPE_NN_CONVOLUTION_PARAMS: return sizeof(vx_nn_convolution_params_t);
    case VX_TYPE_NN_DECONVOLUTION_PARAMS: return sizeof(vx_nn_deconvolution_params_t);
    default: return lanner_type_size(element_type(type));
    }
}

vx_scalar vxCreateScalarWithSize(vx_context context, vx_enum type, const void *value,
                                 vx_size size) {
    if (!is_live(context, VX_TYPE_CONTEXT)) return failure(VX_ERROR_INVALID_REFERENCE);
    if (!scalar_size(type))
        return failure(report(context, VX_ERROR_INVALID_TYPE, "no scalar has the type %#x", type));
    if (size != scalar_size(type))
        return failure(report(context, VX_ERROR_INVALID_PARAMETERS,
                              "expected a scalar of %zu bytes, found %zu", scalar_size(type),
                              size));
    vx_scalar scalar = new_object(context, VX_TYPE_SCALAR, sizeof *scalar, NULL);
    if (!scalar) return failure(VX_ERROR_NO_MEMORY);
    scalar->type = type;
    scalar->size = size;
    if (value) memcpy(&scalar->value, value, size);
    return scalar;
}

vx_scalar vxCreateScalar(vx_context context, vx_enum type, const void *value) {
    return vxCreateScalarWithSize(context, type, value, scalar_size(type));
}

static bool is_copy(const void *data, vx_enum usage) {
    return data && (usage == VX_READ_ONLY || usage == VX_WRITE_ONLY);
}

static void copy_bytes(void *own, void *program, size_t size, vx_enum usage) {
    if (usage == VX_READ_ONLY) memcpy(program, own, size);
    else memcpy(own, program, size);
}

vx_status vxCopyScalar(vx_scalar scalar, void *value, vx_enum usage, vx_enum memory_type) {
    if (!is_live(scalar, VX_TYPE_SCALAR)) return VX_ERROR_INVALID_REFERENCE;
    if (!is_copy(value, usage) || memory_type != VX_MEMORY_TYPE_HOST)
        return VX_ERROR_INVALID_PARAMETERS;
    copy_bytes(&scalar->value, value, scalar->size, usage);
    if (usage == VX_WRITE_ONLY) scalar->base.writes++;
    return VX_SUCCESS;
}

vx_status vxReleaseScalar(vx_scalar *scalar) { return release_handle(scalar, VX_TYPE_SCALAR); }

static void clear_tensor(vx_reference object) {
    vx_tensor tensor = (vx_tensor)object;
    free(tensor->array.data);
    free(tensor->maps);
    tensor->array.data = tensor->maps = NULL;
}

/* Zero if the dims are not valid. */
static size_t bytes_for(vx_size dim_count, const vx_size *dims, size_t element_size) {
    size_t bytes = dims && dim_count >= 1 && dim_count <= MAX_DIMS ? element_size : 0;
    for (size_t i = 0; bytes && i < dim_count; i++)
        if (dims[i] > INT32_MAX || __builtin_mul_overflow(bytes, dims[i], &bytes)) return 0;
    return bytes <= PTRDIFF_MAX ? bytes : 0;
}

static vx_tensor create_tensor(vx_context context, size_t scope, vx_size dim_count,
                               const vx_size *dims, vx_enum type, vx_int8 fixed_point_position) {
    if (!element_type(type))
        return failure(report(context, VX_ERROR_INVALID_TYPE, "no tensor has the type %#x", type));
    const size_t bytes = bytes_for(dim_count, dims, lanner_type_size(element_type(type)));
    if (!bytes)
        return failure(report(context, VX_ERROR_INVALID_DIMENSION,
                              "expected 1 to %d dims, none zero or too large", MAX_DIMS));
    void *data = scope ? NULL : calloc(1, bytes);
    vx_tensor tensor =
        scope || data ? new_object(context, VX_TYPE_TENSOR, sizeof *tensor, clear_tensor) : NULL;
    if (!tensor) {
        free(data);
        return failure(report(context, VX_ERROR_NO_MEMORY, "no memory for %zu bytes", bytes));
    }
    tensor->type = type;
    tensor->fixed_point_position = fixed_point_position;
    tensor->scope = scope;
    tensor->dim_count = dim_count;
    snprintf(tensor->array_name, sizeof tensor->array_name, "tensor %zu", tensor->base.serial);
    tensor->array = (lanner_tensor){tensor->array_name, element_type(type), 4, {1, 1, 1, 1}, data};
    for (size_t i = 0; i < dim_count; i++) {
        tensor->dims[i] = dims[i];
        tensor->array.shape[(dim_count > 2 ? W : C) - i] = (int64_t)dims[i];
    }
    return tensor;
}

vx_tensor vxCreateTensor(vx_context context, vx_size number_of_dims, const vx_size *dims,
                         vx_enum type, vx_int8 fixed_point_position) {
    if (!is_live(context, VX_TYPE_CONTEXT)) return failure(VX_ERROR_INVALID_REFERENCE);
    return create_tensor(context, 0, number_of_dims, dims, type, fixed_point_position);
}

vx_tensor vxCreateVirtualTensor(vx_graph graph, vx_size number_of_dims, const vx_size *dims,
                                vx_enum type, vx_int8 fixed_point_position) {
    if (!is_live(graph, VX_TYPE_GRAPH)) return failure(VX_ERROR_INVALID_REFERENCE);
    return create_tensor(graph->base.context, graph->base.serial, number_of_dims, dims, type,
                         fixed_point_position);
}

vx_status vxReleaseTensor(vx_tensor *tensor) { return release_handle(tensor, VX_TYPE_TENSOR); }

vx_status vxQueryTensor(vx_tensor tensor, vx_enum attribute, void *result, vx_size size) {
    if (!is_live(tensor, VX_TYPE_TENSOR)) return VX_ERROR_INVALID_REFERENCE;
    const size_t dim_bytes = tensor->dim_count * sizeof(vx_size);
    switch (attribute) {
    case VX_TENSOR_NUMBER_OF_DIMS: return answer(result, size, &tensor->dim_count, sizeof(vx_size));
    case VX_TENSOR_DIMS:
        return answer(result, size < dim_bytes ? size : dim_bytes, tensor->dims, dim_bytes);
    case VX_TENSOR_DATA_TYPE: return answer(result, size, &tensor->type, sizeof(vx_enum));
    case VX_TENSOR_FIXED_POINT_POSITION:
        return answer(result, size, &tensor->fixed_point_position, sizeof(vx_int8));
    default: return VX_ERROR_NOT_SUPPORTED;
    }
}

typedef struct {
    char *data;
    size_t sizes[MAX_DIMS], strides[MAX_DIMS];
} patch;

static vx_status find_patch(vx_tensor tensor, vx_size dim_count, const vx_size *start,
                            const vx_size *end, vx_enum memory_type, patch *found) {
    if (!is_live(tensor, VX_TYPE_TENSOR)) return VX_ERROR_INVALID_REFERENCE;
    if (tensor->scope) return VX_ERROR_OPTIMIZED_AWAY;
    if (dim_count != tensor->dim_count || memory_type != VX_MEMORY_TYPE_HOST)
        return VX_ERROR_INVALID_PARAMETERS;
    found->data = tensor->array.data;
    for (size_t i = 0, stride = lanner_type_size(tensor->array.type); i < dim_count; i++) {
        const size_t first = start ? start[i] : 0, last = end ? end[i] : tensor->dims[i];
        if (first >= last || last > tensor->dims[i]) return VX_ERROR_INVALID_PARAMETERS;
        found->data += first * stride;
        found->sizes[i] = last - first;
        found->strides[i] = stride;
        stride *= tensor->dims[i];
    }
    return VX_SUCCESS;
}

static void copy_patch(const patch *own, size_t dim, char *data, char *program,
                       const vx_size *strides, vx_enum usage) {
    if (dim == 0 && strides[0] == own->strides[0]) {
        copy_bytes(data, program, own->sizes[0] * strides[0], usage);
        return;
    }
    for (size_t i = 0; i < own->sizes[dim]; i++) {
        char *here = data + i * own->strides[dim], *there = program + i * strides[dim];
        if (dim) copy_patch(own, dim - 1, here, there, strides, usage);
        else copy_bytes(here, there, own->strides[0], usage);
    }
}

vx_status vxCopyTensorPatch(vx_tensor tensor, vx_size number_of_dims, const vx_size *start,
                            const vx_size *end, const vx_size *strides, void *data, vx_enum usage,
                            vx_enum memory_type) {
    patch own;
    TRY(find_patch(tensor, number_of_dims, start, end, memory_type, &own));
    if (!strides || !is_copy(data, usage)) return VX_ERROR_INVALID_PARAMETERS;
    copy_patch(&own, number_of_dims - 1, own.data, data, strides, usage);
    if (usage == VX_WRITE_ONLY) tensor->base.writes++;
    return VX_SUCCESS;
}

/* The lowest bit of a map's id says whether it may write. */
vx_status(vxMapTensorPatch)(vx_tensor tensor, vx_size number_of_dims, const vx_size *start,
                            const vx_size *end, vx_map_id *map, vx_size *strides, void **data,
                            vx_enum usage, vx_enum memory_type, vx_uint32 flags) {
    (void)flags;
    patch own;
    TRY(find_patch(tensor, number_of_dims, start, end, memory_type, &own));
    if (!map || !strides || !data || usage < VX_READ_ONLY || usage > VX_READ_AND_WRITE)
        return VX_ERROR_INVALID_PARAMETERS;
    pthread_mutex_lock(&tensor->base.context->lock);
    vx_map_id *maps = realloc(tensor->maps, (tensor->map_count + 1) * sizeof *maps);
    if (maps) {
        tensor->maps = maps;
        *map = maps[tensor->map_count++] = 2 * ++tensor->maps_made + (usage != VX_READ_ONLY);
        *data = own.data;
        memcpy(strides, own.strides, number_of_dims * sizeof *strides);
    }
    pthread_mutex_unlock(&tensor->base.context->lock);
    return maps ? VX_SUCCESS : VX_ERROR_NO_MEMORY;
}

vx_status vxUnmapTensorPatch(vx_tensor tensor, vx_map_id map) {
    if (!is_live(tensor, VX_TYPE_TENSOR)) return VX_ERROR_INVALID_REFERENCE;
    vx_status status = VX_ERROR_INVALID_PARAMETERS;
    pthread_mutex_lock(&tensor->base.context->lock);
    for (size_t i = 0; i < tensor->map_count; i++) {
        if (tensor->maps[i] != map) continue;
        tensor->maps[i] = tensor->maps[--tensor->map_count];
        if (map & 1) tensor->base.writes++;
        status = VX_SUCCESS;
    }
    pthread_mutex_unlock(&tensor->base.context->lock);
    return status;
}
