// A sum over one GPU, by a library no older than its headers.
#include <nccl.h>

#include "call.h"

Numbers call() {
    // One process needs no network, and a node may have none.
    setenv("NCCL_SOCKET_IFNAME", "lo", 1);
    setenv("NCCL_NET", "Socket", 1);
    int loaded = 0, gpu = 0;
    MUST(ncclGetVersion(&loaded));
    MUST(loaded / 100 < NCCL_VERSION_CODE / 100);
    ncclComm_t group;
    float* sums = on_gpu(Numbers(3));
    MUST(ncclCommInitAll(&group, 1, &gpu));
    MUST(ncclAllReduce(on_gpu<float>({1, 2, 3}), sums, 3, ncclFloat, ncclSum, group, nullptr));
    const Numbers result = from_gpu(sums, 3);
    MUST(ncclCommDestroy(group));
    return result;
}
