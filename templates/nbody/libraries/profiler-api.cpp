// Start and stop the profiler. With none attached there is nothing to read back.
#include <cuda.h>
#include <cudaProfiler.h>
#include <cuda_profiler_api.h>

#include "call.h"

Numbers call() {
    MUST(cudaFree(nullptr));
    MUST(cudaProfilerStart());
    MUST(cudaProfilerStop());
    return {};
}
