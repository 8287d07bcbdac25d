// The Cholesky factor of a 2 x 2 matrix.
#include <cusolverDn.h>

#include "call.h"

Numbers call() {
    cusolverDnHandle_t handle;
    float* matrix = on_gpu<float>({4, 2, 2, 10});
    int size = 0;
    MUST(cusolverDnCreate(&handle));
    MUST(cusolverDnSpotrf_bufferSize(handle, CUBLAS_FILL_MODE_LOWER, 2, matrix, 2, &size));
    float* work = on_gpu(Numbers(size + 1));
    MUST(cusolverDnSpotrf(handle, CUBLAS_FILL_MODE_LOWER, 2, matrix, 2, work, size, on_gpu<int>({0})));
    const Numbers factor = from_gpu(matrix, 4);
    return {factor[0], factor[1], factor[3]};
}
