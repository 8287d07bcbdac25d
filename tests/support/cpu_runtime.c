/* Stands in for the CUDA runtime under the N-body check, and computes its one kernel on the CPU. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;
static void *handle;

void **__cudaRegisterFatBinary(void *image) { return &handle; }
void __cudaRegisterFatBinaryEnd(void **image) {}
void __cudaUnregisterFatBinary(void **image) {}
void __cudaRegisterFunction(void **image) {}
char __cudaInitModule(void **image) { return 1; }
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) { return 0; }
int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void *stream) { return 0; }
int __cudaGetKernel(void **kernel, const void *function) { *kernel = &handle; return 0; }

int cudaGetDeviceCount(int *count) { *count = 1; return 0; }
int cudaGetLastError(void) { return 0; }
const char *cudaGetErrorName(int error) { return ""; }
const char *cudaGetErrorString(int error) { return ""; }
int cudaMalloc(void **pointer, size_t size) { *pointer = malloc(size); return 0; }
int cudaFree(void *pointer) { free(pointer); return 0; }
int cudaMemcpy(void *to, const void *from, size_t size, int kind) { memcpy(to, from, size); return 0; }
int cudaMemset(void *to, int value, size_t size) { memset(to, value, size); return 0; }

int cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {
    const float (*bodies)[4] = *(void **)arguments[0];
    float (*out)[3] = *(void **)arguments[1];
    const int count = *(int *)arguments[2];
    for (int self = 0; self < count; self++) {
        double sum[3] = {0, 0, 0};
        for (int other = 0; other < count; other++) {
            double offset[3], squared = *(float *)arguments[3];
            for (int axis = 0; axis < 3; axis++) {
                offset[axis] = bodies[other][axis] - bodies[self][axis];
                squared += offset[axis] * offset[axis];
            }
            for (int axis = 0; axis < 3; axis++) sum[axis] += bodies[other][3] * offset[axis] / (squared * sqrt(squared));
        }
        for (int axis = 0; axis < 3; axis++) out[self][axis] = sum[axis];
    }
    return 0;
}
int __cudaLaunchKernel(const void *kernel, dim3 grid, dim3 block, void **arguments, size_t shared, void *stream) {
    return cudaLaunchKernel(kernel, grid, block, arguments, shared, stream);
}
