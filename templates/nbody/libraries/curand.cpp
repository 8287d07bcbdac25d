// The first points of Sobol's sequence.
#include <curand.h>

#include "call.h"

Numbers call() {
    curandGenerator_t generator;
    float* points = on_gpu(Numbers(4, -1));
    MUST(curandCreateGenerator(&generator, CURAND_RNG_QUASI_SOBOL32));
    MUST(curandGenerateUniform(generator, points, 4));
    return from_gpu(points, 4);
}
