// The half of the extension that needs torch's CUDA context and Python, whose headers real extensions stumble over.
#include <Python.h>

#include <ATen/cuda/CUDAContext.h>

#include <iostream>

#include "nbody.h"

cudaError_t launch_on_torchs_stream(const float* bodies, float* accelerations, int n, float softening_squared) {
    std::cout << "launching for " << n << " bodies" << std::endl;
    return launch_accelerations(bodies, accelerations, n, softening_squared, at::cuda::getCurrentCUDAStream());
}

static PyModuleDef module_definition = {PyModuleDef_HEAD_INIT, "cudafix_nbody", nullptr, -1};

PyMODINIT_FUNC PyInit_cudafix_nbody() {
    PyObject* module = PyModule_Create(&module_definition);
    if (module) PyModule_AddStringConstant(module, "built_with", built_with());
    return module;
}
