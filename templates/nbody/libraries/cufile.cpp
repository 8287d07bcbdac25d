// Ask how often the library is open. Reading a file would test the file system, not the toolchain.
#include <cufile.h>

#include "call.h"

Numbers call() {
    MUST(cudaFree(nullptr));
    MUST(cuFileUseCount());
    return {};
}
