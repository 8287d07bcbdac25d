// Mark a range. With no profiler attached there is nothing to read back.
#include <nvtx3/nvToolsExt.h>

#include "call.h"

Numbers call() {
    nvtxRangePushA("cudafix");
    MUST(cudaFree(nullptr));
    nvtxRangePop();
    return {};
}
