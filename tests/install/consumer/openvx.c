/* A program that uses an installed OpenVX library: it succeeds if a graph of one layer runs. */
#include <vx_amd_nn.h>
#include <vx_ext_amd.h>

int main(void) {
    const vx_size classes = 2;
    vx_context context = vxCreateContext();
    vx_graph graph = vxCreateGraph(context);
    vxSoftmaxLayer(graph, vxCreateTensor(context, 1, &classes, VX_TYPE_FLOAT32, 0),
                   vxCreateTensor(context, 1, &classes, VX_TYPE_FLOAT32, 0));
    return vxProcessGraph(graph) || vxReleaseContext(&context);
}
