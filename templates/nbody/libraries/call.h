// What each library's check shares. It defines call(), and becomes a program:  check MAPS [ANSWER]
// Given only MAPS it touches no GPU, which shows that it loads. ANSWER gets call()'s numbers.
#include <cuda_runtime.h>

#include <cstdlib>
#include <fstream>
#include <iostream>
#include <vector>

using Numbers = std::vector<float>;

// Every one of these libraries returns zero for success.
#define MUST(call) must(static_cast<int>(call), #call)

inline void must(int status, const char* call) {
    if (status == 0) return;
    const cudaError_t last = cudaGetLastError();
    if (last != cudaSuccess) std::cerr << "CUDA error " << last << ": " << cudaGetErrorString(last) << std::endl;
    std::cerr << "error: " << call << " gave " << status << std::endl;
    std::exit(1);
}

template <class T>
T* on_gpu(const std::vector<T>& values) {
    T* device;
    MUST(cudaMalloc(&device, values.size() * sizeof(T)));
    MUST(cudaMemcpy(device, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
    return device;
}

inline Numbers from_gpu(const void* device, int count) {
    Numbers values(count);
    MUST(cudaDeviceSynchronize());
    MUST(cudaMemcpy(values.data(), device, count * sizeof(float), cudaMemcpyDeviceToHost));
    return values;
}

Numbers call();

int main(int argc, char** argv) {
    if (argc < 2) return 2;
    if (argc > 2) {
        std::ofstream answer(argv[2]);
        for (float number : call()) answer << number << "\n";
    }
    std::ofstream(argv[1]) << std::ifstream("/proc/self/maps").rdbuf();
    return 0;
}
