// The kernel as a PyTorch extension. With CPUs to spare, its other half is compiled apart, at the same time.
#ifndef NBODY_IN_HALVES
#include "context.cpp"
#endif

#include <ATen/core/Tensor.h>
#include <ATen/ops/full.h>
#include <torch/library.h>

#include <cmath>

#include "nbody.h"

cudaError_t launch_on_torchs_stream(const float* bodies, float* accelerations, int n, float softening_squared);

namespace {

at::Tensor accelerations(const at::Tensor& bodies, double softening_squared) {
    TORCH_CHECK(bodies.is_cuda() && bodies.is_contiguous(), "the bodies must be contiguous and on the GPU");
    // NaN, so that a row that the kernel skips cannot pass.
    at::Tensor result = at::full({bodies.size(0), 3}, NAN, bodies.options());
    const cudaError_t status = launch_on_torchs_stream(
        bodies.data_ptr<float>(), result.data_ptr<float>(), static_cast<int>(bodies.size(0)),
        static_cast<float>(softening_squared));
    TORCH_CHECK(status == cudaSuccess, "CUDA error: ", cudaGetErrorString(status));
    return result;
}

}  // namespace

TORCH_LIBRARY(cudafix_nbody, library) { library.def("accelerations", &accelerations); }
