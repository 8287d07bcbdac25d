// A constant added to a signal.
#include <npp.h>

#include "call.h"

Numbers call() {
    cudaDeviceProp gpu;
    MUST(cudaGetDeviceProperties(&gpu, 0));
    NppStreamContext stream = {};
    stream.nMultiProcessorCount = gpu.multiProcessorCount;
    stream.nMaxThreadsPerMultiProcessor = gpu.maxThreadsPerMultiProcessor;
    stream.nMaxThreadsPerBlock = gpu.maxThreadsPerBlock;
    stream.nSharedMemPerBlock = gpu.sharedMemPerBlock;
    stream.nCudaDevAttrComputeCapabilityMajor = gpu.major;
    stream.nCudaDevAttrComputeCapabilityMinor = gpu.minor;
    float* sums = on_gpu(Numbers(3));
    MUST(nppsAddC_32f_Ctx(on_gpu<float>({1, 2, 3}), 10, sums, 3, stream));
    return from_gpu(sums, 3);
}
