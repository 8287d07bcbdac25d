// A sparse matrix times a vector.
#include <cusparse.h>

#include "call.h"

Numbers call() {
    cusparseHandle_t handle;
    cusparseSpMatDescr_t matrix;
    cusparseDnVecDescr_t x, y;
    float *result = on_gpu(Numbers(2)), one = 1, zero = 0;
    size_t size = 0;
    MUST(cusparseCreate(&handle));
    MUST(cusparseCreateCsr(&matrix, 2, 2, 3, on_gpu<int>({0, 2, 3}), on_gpu<int>({0, 1, 1}), on_gpu<float>({1, 2, 3}),
                           CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO, CUDA_R_32F));
    MUST(cusparseCreateDnVec(&x, 2, on_gpu<float>({4, 5}), CUDA_R_32F));
    MUST(cusparseCreateDnVec(&y, 2, result, CUDA_R_32F));
    const auto plain = CUSPARSE_OPERATION_NON_TRANSPOSE;
    // The default, which was renamed in CUDA 11.2.
    const auto algorithm = static_cast<cusparseSpMVAlg_t>(0);
    MUST(cusparseSpMV_bufferSize(handle, plain, &one, matrix, x, &zero, y, CUDA_R_32F, algorithm, &size));
    MUST(cusparseSpMV(handle, plain, &one, matrix, x, &zero, y, CUDA_R_32F, algorithm, on_gpu(Numbers(size + 1))));
    return from_gpu(result, 2);
}
