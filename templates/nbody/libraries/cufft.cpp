// The transform of 1, 2, 3, 4.
#include <cufft.h>

#include "call.h"

Numbers call() {
    cufftHandle plan;
    cufftComplex* signal = on_gpu<cufftComplex>({{1, 0}, {2, 0}, {3, 0}, {4, 0}});
    MUST(cufftPlan1d(&plan, 4, CUFFT_C2C, 1));
    MUST(cufftExecC2C(plan, signal, signal, CUFFT_FORWARD));
    return from_gpu(signal, 8);
}
