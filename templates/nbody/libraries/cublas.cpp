// A dot product.
#include <cublas_v2.h>

#include "call.h"

Numbers call() {
    cublasHandle_t handle;
    float product = 0;
    MUST(cublasCreate(&handle));
    MUST(cublasSdot(handle, 3, on_gpu<float>({1, 2, 3}), 1, on_gpu<float>({4, 5, 6}), 1, &product));
    return {product};
}
