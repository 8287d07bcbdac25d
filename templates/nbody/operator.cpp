// The operator and its module, with the headers that real extensions stumble over.
#include <Python.h>

#include <ATen/core/Tensor.h>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/ops/full.h>

#include <cmath>
#include <iostream>

#include "nbody.h"

at::Tensor accelerations(const at::Tensor& bodies, double softening_squared) {
    TORCH_CHECK(bodies.is_cuda() && bodies.is_contiguous(), "the bodies must be contiguous and on the GPU");
    // NaN, so that a row that the kernel skips cannot pass.
    at::Tensor result = at::full({bodies.size(0), 3}, NAN, bodies.options());
    const cudaError_t status = launch_accelerations(
        bodies.data_ptr<float>(), result.data_ptr<float>(), static_cast<int>(bodies.size(0)),
        static_cast<float>(softening_squared), at::cuda::getCurrentCUDAStream());
    TORCH_CHECK(status == cudaSuccess, "CUDA error: ", cudaGetErrorString(status));
    std::cout << "launched for " << bodies.size(0) << " bodies" << std::endl;
    return result;
}

static PyModuleDef module_definition = {PyModuleDef_HEAD_INIT, "cudafix_nbody", nullptr, -1};

PyMODINIT_FUNC PyInit_cudafix_nbody() {
    PyObject* module = PyModule_Create(&module_definition);
    if (module) PyModule_AddStringConstant(module, "built_with", built_with());
    return module;
}
