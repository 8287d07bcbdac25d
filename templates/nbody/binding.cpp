// The kernel as a PyTorch extension. With CPUs to spare, its other half is compiled apart, at the same time.
#ifndef NBODY_IN_HALVES
#include "operator.cpp"
#endif

#include <torch/library.h>

at::Tensor accelerations(const at::Tensor& bodies, double softening_squared);

TORCH_LIBRARY(cudafix_nbody, library) { library.def("accelerations", &accelerations); }
