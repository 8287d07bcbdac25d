/* Stands in for libcuda and NVML. Each copy reads its answers from fake.conf in its own folder. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { HANG = -1, CRASH = -2, MOST = 8 };
static char version[32];
static int cuda, init_result, nvml_result, count, shown[MOST], shown_count;
static struct { int major, minor, mode, mig, held; char name[64]; } gpus[MOST];

__attribute__((constructor)) static void read_answers(void) {
    Dl_info self;
    char path[4096];
    dladdr((void *)read_answers, &self);
    if (!realpath(self.dli_fname, path)) abort();
    strcpy(strrchr(path, '/'), "/fake.conf");
    FILE *file = fopen(path, "r");
    if (!file || fscanf(file, "%31s %d %d %d", version, &cuda, &init_result, &nvml_result) != 4) abort();
    while (count < MOST && fscanf(file, "%d.%d %d %d %d %63[^\n]", &gpus[count].major, &gpus[count].minor,
                                  &gpus[count].mode, &gpus[count].mig, &gpus[count].held, gpus[count].name) == 6)
        count++;
    fclose(file);
}

static int answer(int result) {
    if (result == HANG) sleep(600);
    if (result == CRASH) abort();
    return result;
}

int cuDriverGetVersion(int *out) { *out = cuda; return 0; }
int cuInit(unsigned flags) {
    const char *mask = getenv("CUDA_VISIBLE_DEVICES");
    if (init_result) return answer(init_result);
    shown_count = 0;
    for (int i = 0; i < count; i++)
        if (!mask || strchr(mask, '0' + i)) shown[shown_count++] = i;
    return shown_count ? 0 : 100;
}
int cuDeviceGetCount(int *out) { *out = shown_count; return 0; }
int cuDeviceGet(int *out, int ordinal) { *out = shown[ordinal]; return 0; }
int cuDeviceGetName(char *out, int size, int i) { snprintf(out, size, "%s", gpus[i].name); return 0; }
int cuDeviceGetUuid(char *out, int i) { memset(out, 0, 16); out[15] = i; return 0; }
int cuDeviceGetAttribute(int *out, int which, int i) {
    *out = which == 75 ? gpus[i].major : which == 76 ? gpus[i].minor : which == 20 ? gpus[i].mode : 0;
    return 0;
}

/* A module loads if it has a cubin of the GPU's own major, or PTX that is no newer. */
static int current;
int cuDevicePrimaryCtxRetain(void **out, int device) { current = device; return 0; }
int cuCtxSetCurrent(void *context) { return 0; }
int cuModuleUnload(void *module) { return 0; }
int cuModuleLoadData(void **out, const char *image) {
    if (*(unsigned *)image != 0xBA55ED50) return 200;
    const char *entry = image + *(unsigned short *)(image + 6), *end = entry + *(long *)(image + 8);
    for (; entry < end; entry += *(unsigned *)(entry + 4) + *(long *)(entry + 8)) {
        int sm = *(int *)(entry + 28), is_ptx = *(short *)entry == 1;
        if (sm <= gpus[current].major * 10 + gpus[current].minor && (is_ptx || sm / 10 == gpus[current].major)) return 0;
    }
    return 209;
}

/* An NVML handle is the GPU's index plus one. */
int nvmlInitWithFlags(unsigned flags) { return answer(nvml_result); }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { snprintf(out, size, "%s", version); return 0; }
int nvmlSystemGetCudaDriverVersion_v2(int *out) { *out = cuda; return 0; }
int nvmlDeviceGetCount_v2(unsigned *out) { *out = count; return 0; }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, long *out) { *out = i + 1; return 0; }
int nvmlDeviceGetName(long h, char *out, unsigned size) { return cuDeviceGetName(out, size, h - 1); }
int nvmlDeviceGetUUID(long h, char *out, unsigned size) {
    snprintf(out, size, "GPU-00000000-0000-0000-0000-%012lx", h - 1);
    return 0;
}
int nvmlDeviceGetCudaComputeCapability(long h, int *major, int *minor) {
    *major = gpus[h - 1].major;
    *minor = gpus[h - 1].minor;
    return 0;
}
int nvmlDeviceGetComputeMode(long h, int *out) { *out = gpus[h - 1].mode; return 0; }
int nvmlDeviceGetMigMode(long h, unsigned *now, unsigned *next) {
    *now = *next = 1;
    return gpus[h - 1].mig ? 0 : 3;
}
int nvmlDeviceGetComputeRunningProcesses_v3(long h, unsigned *processes, void *out) {
    *processes = gpus[h - 1].held != 0;
    if (out) *(unsigned *)out = gpus[h - 1].held;
    return gpus[h - 1].held && !out ? 7 : 0;
}
/* A holder's pid is the GPU's `held`. */
int nvmlSystemGetProcessName(unsigned pid, char *out, unsigned size) {
    snprintf(out, size, "%s", pid == 2 ? "/usr/bin/nvidia-cuda-mps-server" : "python");
    return 0;
}
