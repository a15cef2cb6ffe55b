/* Every limit on what a model or a caller may ask for. Each lies above anything real. */
#ifndef LANNER_BASE_LIMITS_H
#define LANNER_BASE_LIMITS_H

#include "lanner.h"

#define MAX_RANK LANNER_MAX_RANK
/* Nodes in one graph, after functions and composite operators are expanded. */
#define MAX_NODES 1000000
/* Attributes of one ONNX node. */
#define MAX_ATTRIBUTES 256
/* Subgraphs, functions and expansions inside one another; bounds the depth of the stack. */
#define MAX_NESTING 64
/* One tensor. Products of two such sizes' parts, such as a stride times an index, fit in 64 bits.
 */
#define MAX_TENSOR_BYTES ((size_t)1 << 40)
/* A kernel, stride, dilation or padding along one axis. */
#define MAX_WINDOW ((int64_t)1 << 24)
/* Samples across one bin of a region, or twice the image's longer side if that is more. */
#define MAX_BIN_SAMPLES 256
/* Points in one cloud, whose indices are int32, and neighbours asked for around one of them. */
#define MAX_CLOUD_POINTS (1 << 30)
#define MAX_NEIGHBOURS 4096
#define MAX_THREADS 256
/* Plans that a model keeps, and more if one run takes many. The least recently used goes first. */
#define MAX_CACHED_PLANS 64

#endif
