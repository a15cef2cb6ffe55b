/* Contexts, the lifetimes of their objects, and the log. */
#include "objects.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#define LIVE_MAGIC 0x6c616e72u

/* The place of each stands for its status. */
static struct _vx_reference failures[-VX_STATUS_MIN];

void *failure(vx_status status) { return &failures[-status]; }

bool is_live(const void *object, vx_enum type) {
    const struct _vx_reference *base = object;
    return base && base->magic == LIVE_MAGIC && (type == VX_TYPE_REFERENCE || base->type == type);
}

vx_status vxGetStatus(vx_reference reference) {
    const size_t place = ((uintptr_t)reference - (uintptr_t)failures) / sizeof *failures;
    if (place < -VX_STATUS_MIN) return -(vx_status)place;
    return is_live(reference, VX_TYPE_REFERENCE) ? VX_SUCCESS : VX_ERROR_INVALID_REFERENCE;
}

vx_context vxGetContext(vx_reference reference) {
    return is_live(reference, VX_TYPE_REFERENCE) ? reference->context : NULL;
}

vx_context vxCreateContext(void) {
    vx_context context = calloc(1, sizeof *context);
    if (!context) return failure(VX_ERROR_NO_MEMORY);
    context->base = (struct _vx_reference){LIVE_MAGIC, VX_TYPE_CONTEXT, context, .handles = 1};
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&context->lock, &attributes);
    pthread_mutexattr_destroy(&attributes);
    return context;
}

void *new_object(vx_context context, vx_enum type, size_t size, void (*clear)(vx_reference)) {
    vx_reference object = calloc(1, size);
    if (!object) return NULL;
    pthread_mutex_lock(&context->lock);
    *object = (struct _vx_reference){LIVE_MAGIC,
                                     type,
                                     context,
                                     .handles = 1,
                                     .older = context->newest,
                                     .clear = clear,
                                     .serial = ++context->objects_made};
    if (context->newest) context->newest->newer = object;
    context->newest = object;
    pthread_mutex_unlock(&context->lock);
    return object;
}

static void free_if_unused(vx_reference object) {
    if (object->handles || object->uses) return;
    if (object->clear) object->clear(object);
    if (object->older) object->older->newer = object->newer;
    *(object->newer ? &object->newer->older : &object->context->newest) = object->older;
    object->magic = 0;
    free(object);
}

/* Every object lets go of the others before any is freed. */
static void free_context(vx_context context) {
    for (vx_reference object = context->newest; object; object = object->older) object->handles = 1;
    for (vx_reference object = context->newest; object; object = object->older)
        if (object->clear) object->clear(object);
    while (context->newest) {
        context->newest->handles = 0;
        free_if_unused(context->newest);
    }
    pthread_mutex_destroy(&context->lock);
    context->base.magic = 0;
    free(context);
}

static void change_counts(vx_reference object, int handles, int uses) {
    vx_context context = object->context;
    pthread_mutex_lock(&context->lock);
    object->handles += (vx_uint32)handles;
    object->uses += (vx_uint32)uses;
    if (object != &context->base) free_if_unused(object);
    const bool abandoned = context->base.handles == 0;
    pthread_mutex_unlock(&context->lock);
    if (abandoned && handles) free_context(context);
}

void start_using(void *object) {
    if (object) change_counts(object, 0, 1);
}

void stop_using(void *object) {
    if (object) change_counts(object, 0, -1);
}

vx_status vxRetainReference(vx_reference reference) {
    if (!is_live(reference, VX_TYPE_REFERENCE)) return VX_ERROR_INVALID_REFERENCE;
    change_counts(reference, 1, 0);
    return VX_SUCCESS;
}

vx_status release_handle(void *handle, vx_enum type) {
    vx_reference object = NULL;
    if (handle) memcpy(&object, handle, sizeof object);
    if (!is_live(object, type) || !object->handles) return VX_ERROR_INVALID_REFERENCE;
    memset(handle, 0, sizeof object);
    change_counts(object, -1, 0);
    return VX_SUCCESS;
}

vx_status vxReleaseReference(vx_reference *reference) {
    return release_handle(reference, VX_TYPE_REFERENCE);
}

vx_status vxReleaseContext(vx_context *context) { return release_handle(context, VX_TYPE_CONTEXT); }

vx_status answer(void *result, vx_size size, const void *value, size_t value_size) {
    if (!result || size != value_size) return VX_ERROR_INVALID_PARAMETERS;
    memcpy(result, value, size);
    return VX_SUCCESS;
}

vx_status vxQueryReference(vx_reference reference, vx_enum attribute, void *result, vx_size size) {
    if (!is_live(reference, VX_TYPE_REFERENCE)) return VX_ERROR_INVALID_REFERENCE;
    const char *name = reference->name;
    switch (attribute) {
    case VX_REFERENCE_COUNT: return answer(result, size, &reference->handles, sizeof(vx_uint32));
    case VX_REFERENCE_TYPE: return answer(result, size, &reference->type, sizeof(vx_enum));
    case VX_REFERENCE_NAME: return answer(result, size, &name, sizeof name);
    default: return VX_ERROR_NOT_SUPPORTED;
    }
}

vx_status vxSetReferenceName(vx_reference reference, const vx_char *name) {
    if (!is_live(reference, VX_TYPE_REFERENCE)) return VX_ERROR_INVALID_REFERENCE;
    snprintf(reference->name, sizeof reference->name, "%s", name ? name : "");
    return VX_SUCCESS;
}

vx_status vxLoadKernels(vx_context context, const vx_char *module) {
    if (!is_live(context, VX_TYPE_CONTEXT)) return VX_ERROR_INVALID_REFERENCE;
    if (!module) return VX_ERROR_INVALID_PARAMETERS;
    if (strcmp(module, "vx_nn") == 0) return VX_SUCCESS;
    return report(context, VX_ERROR_INVALID_PARAMETERS, "there is no module \"%s\"", module);
}

vx_status vxUnloadKernels(vx_context context, const vx_char *module) {
    return vxLoadKernels(context, module);
}

void vxRegisterLogCallback(vx_context context, vx_log_callback_f callback, vx_bool reentrant) {
    (void)reentrant;
    if (!is_live(context, VX_TYPE_CONTEXT)) return;
    pthread_mutex_lock(&context->lock);
    context->log = callback;
    pthread_mutex_unlock(&context->lock);
}

void vxAddLogEntry(vx_reference reference, vx_status status, const char *message, ...) {
    if (!is_live(reference, VX_TYPE_REFERENCE) || status == VX_SUCCESS || !message) return;
    char text[VX_MAX_LOG_MESSAGE_LEN];
    va_list arguments;
    va_start(arguments, message);
    vsnprintf(text, sizeof text, message, arguments);
    va_end(arguments);
    vx_context context = reference->context;
    pthread_mutex_lock(&context->lock);
    if (context->log) context->log(context, reference, status, text);
    pthread_mutex_unlock(&context->lock);
}

vx_status report(void *object, vx_status status, const char *format, ...) {
    vx_reference base = object;
    char text[VX_MAX_LOG_MESSAGE_LEN];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *kind = base->type == VX_TYPE_NODE ? ((vx_node)object)->kind->name : "";
    if (*base->name)
        vxAddLogEntry(base, status, "%s%s\"%s\": %s", kind, *kind ? " " : "", base->name, text);
    else vxAddLogEntry(base, status, "%s%s%s", kind, *kind ? ": " : "", text);
    return status;
}
