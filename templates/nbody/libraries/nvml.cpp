// Whether NVML sees a GPU.
#include <nvml.h>

#include "call.h"

Numbers call() {
    unsigned count = 0;
    MUST(nvmlInit());
    MUST(nvmlDeviceGetCount(&count));
    return {count > 0 ? 1.0f : 0.0f};
}
