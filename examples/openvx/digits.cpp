// Classifies four digits with a LeNet that is built from OpenVX calls.
//
//   c++ digits.cpp -lopenvx -lvx_nn -o digits
//   ./digits weights.bin input.f32 output.f32
//
// The weights are in the format of MIVisionX's model compiler. The input is float32 of the dims
// (28, 28, 1, 4), and the output is the probabilities, (1, 1, 10, 4).
#include <VX/vx_khr_nn.h>

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

constexpr vx_size batch = 4, classes = 10;
constexpr vx_uint32 file_mark = 0xf00dd1e0, tensor_mark = 0xf00dd1e1, end_mark = 0xf00dd1e2;
using Dims = std::vector<vx_size>;

void check(vx_status status) {
    if (status != VX_SUCCESS) throw std::runtime_error("OpenVX status " + std::to_string(status));
}

template <typename Object> Object checked(Object object) {
    check(vxGetStatus(reinterpret_cast<vx_reference>(object)));
    return object;
}

class Reader {
  public:
    explicit Reader(const std::string &name) : path(name), file(name, std::ios::binary) {
        if (!file) throw std::runtime_error("cannot open " + path);
    }
    void read(void *data, size_t bytes) {
        if (!file.read(static_cast<char *>(data), static_cast<std::streamsize>(bytes)))
            throw std::runtime_error(path + " is too short");
    }
    void expect(vx_size expected) {
        vx_uint32 word = 0;
        read(&word, sizeof word);
        if (word != expected) throw std::runtime_error(path + " does not hold this network");
    }

  private:
    std::string path;
    std::ifstream file;
};

// Calls `use` with the tensor's floats and their size in bytes.
template <typename Use> void access(vx_tensor tensor, vx_enum usage, Use use) {
    vx_size count, dims[4], strides[4];
    vx_map_id map;
    void *data;
    check(vxQueryTensor(tensor, VX_TENSOR_NUMBER_OF_DIMS, &count, sizeof count));
    check(vxQueryTensor(tensor, VX_TENSOR_DIMS, dims, count * sizeof *dims));
    check(vxMapTensorPatch(tensor, count, nullptr, nullptr, &map, strides, &data, usage,
                           VX_MEMORY_TYPE_HOST, 0));
    use(static_cast<float *>(data), dims[count - 1] * strides[count - 1]);
    check(vxUnmapTensorPatch(tensor, map));
}

// Adds layers one after another. Releasing the context frees everything that they make.
struct Network {
    vx_context context;
    vx_graph graph;
    Reader weights;
    vx_tensor last;

    vx_tensor tensor(const Dims &dims) const {
        return checked(vxCreateTensor(context, dims.size(), dims.data(), VX_TYPE_FLOAT32, 0));
    }
    vx_tensor stored(const Dims &dims) {
        vx_tensor result = tensor(dims);
        access(result, VX_WRITE_ONLY, [&](float *data, size_t bytes) {
            weights.expect(tensor_mark);
            weights.expect(bytes);
            weights.read(data, bytes);
        });
        return result;
    }
    // Makes `last` the next layer's output, and returns its input.
    vx_tensor advance(vx_size side, vx_size channels) {
        const Dims dims = {side, side, channels, batch};
        vx_tensor input = last;
        last = checked(vxCreateVirtualTensor(graph, 4, dims.data(), VX_TYPE_FLOAT32, 0));
        return input;
    }
    void convolve_and_pool(vx_size side, vx_size inputs, vx_size outputs) {
        const vx_nn_convolution_params_t settings = {};
        vx_tensor kernels = stored({5, 5, inputs, outputs}), biases = stored({outputs, 1});
        vx_tensor input = advance(side, outputs);
        checked(
            vxConvolutionLayer(graph, input, kernels, biases, &settings, sizeof settings, last));
        input = advance(side / 2, outputs);
        checked(vxPoolingLayer(graph, input, VX_NN_POOLING_MAX, 2, 2, 0, 0,
                               VX_NN_DS_SIZE_ROUNDING_FLOOR, last));
    }
    void connect(vx_size side, vx_size inputs, vx_size outputs) {
        vx_tensor matrix = stored({side, side, inputs, outputs}), biases = stored({outputs, 1});
        vx_tensor input = advance(1, outputs);
        checked(vxFullyConnectedLayer(graph, input, matrix, biases, VX_CONVERT_POLICY_SATURATE,
                                      VX_ROUND_POLICY_TO_NEAREST_EVEN, last));
    }
    void rectify(vx_size channels) {
        vx_tensor input = advance(1, channels);
        checked(vxActivationLayer(graph, input, VX_NN_ACTIVATION_RELU, 0, 0, last));
    }
};

void classify(vx_context context, char **paths) {
    check(vxLoadKernels(context, "vx_nn"));
    Network net{context, checked(vxCreateGraph(context)), Reader(paths[0]), nullptr};
    vx_tensor input = net.tensor({28, 28, 1, batch}), output = net.tensor({1, 1, classes, batch});
    net.last = input;
    net.weights.expect(file_mark);
    net.convolve_and_pool(24, 1, 20);
    net.convolve_and_pool(8, 20, 50);
    net.connect(4, 50, 500);
    net.rectify(500);
    net.connect(1, 500, classes);
    net.weights.expect(end_mark);
    checked(vxSoftmaxLayer(net.graph, net.last, output));

    access(input, VX_WRITE_ONLY,
           [&](float *data, size_t bytes) { Reader(paths[1]).read(data, bytes); });
    check(vxProcessGraph(net.graph));
    access(output, VX_READ_ONLY, [&](const float *scores, size_t bytes) {
        std::ofstream file(paths[2], std::ios::binary);
        file.write(reinterpret_cast<const char *>(scores), static_cast<std::streamsize>(bytes));
        if (!file.flush()) throw std::runtime_error(std::string("cannot write ") + paths[2]);
        for (const float *row = scores; row < scores + batch * classes; row += classes)
            std::printf("%td\n", std::max_element(row, row + classes) - row);
    });
}

void VX_CALLBACK print_log(vx_context, vx_reference, vx_status, const vx_char text[]) {
    std::fprintf(stderr, "%s\n", text);
}

} // namespace

int main(int count, char **arguments) {
    if (count != 4) {
        std::fputs("usage: digits WEIGHTS INPUT OUTPUT\n", stderr);
        return 2;
    }
    vx_context context = vxCreateContext();
    vxRegisterLogCallback(context, print_log, vx_false_e);
    int status = 0;
    try {
        classify(context, arguments + 1);
    } catch (const std::exception &error) {
        std::fprintf(stderr, "digits: %s\n", error.what());
        status = 1;
    }
    vxReleaseContext(&context);
    return status;
}
