// A ReLU, by a library no older than its headers.
#include <cudnn.h>

#include "call.h"

Numbers call() {
    MUST(cudnnGetVersion() / 100 < CUDNN_VERSION / 100);
    cudnnHandle_t handle;
    cudnnTensorDescriptor_t tensor;
    cudnnActivationDescriptor_t relu;
    float *values = on_gpu<float>({-1, 2, -3, 4}), one = 1, zero = 0;
    MUST(cudnnCreate(&handle));
    MUST(cudnnCreateTensorDescriptor(&tensor));
    MUST(cudnnSetTensor4dDescriptor(tensor, CUDNN_TENSOR_NCHW, CUDNN_DATA_FLOAT, 1, 1, 1, 4));
    MUST(cudnnCreateActivationDescriptor(&relu));
    MUST(cudnnSetActivationDescriptor(relu, CUDNN_ACTIVATION_RELU, CUDNN_PROPAGATE_NAN, 0));
    MUST(cudnnActivationForward(handle, relu, &one, tensor, values, &zero, tensor, values));
    return from_gpu(values, 4);
}
