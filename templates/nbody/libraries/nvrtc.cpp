// Compile a kernel for this GPU, and launch it through the driver API.
#include <cuda.h>
#include <nvrtc.h>
#include <string>

#include "call.h"

Numbers call() {
    cudaDeviceProp gpu;
    MUST(cudaGetDeviceProperties(&gpu, 0));
    const std::string arch = "-arch=sm_" + std::to_string(gpu.major * 10 + gpu.minor);
    const char* options[] = {arch.c_str()};
    const char* source = "extern \"C\" __global__ void times_seven(float* x) { *x *= 7; }";
    nvrtcProgram program;
    size_t size = 0;
    MUST(nvrtcCreateProgram(&program, source, "check.cu", 0, nullptr, nullptr));
    MUST(nvrtcCompileProgram(program, 1, options));
    MUST(nvrtcGetCUBINSize(program, &size));
    std::vector<char> cubin(size);
    MUST(nvrtcGetCUBIN(program, cubin.data()));

    float* number = on_gpu<float>({6});
    void* arguments[] = {&number};
    CUmodule module;
    CUfunction kernel;
    MUST(cuModuleLoadData(&module, cubin.data()));
    MUST(cuModuleGetFunction(&kernel, module, "times_seven"));
    MUST(cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments, nullptr));
    return from_gpu(number, 1);
}
