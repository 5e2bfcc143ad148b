/* A stand-in for libnvidia-ml.so.1 with two GPUs: a plain one, and one in MIG mode.
   $STANDIN_NVML chooses a fault, and is read at every call. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, UNINITIALIZED = 1, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, GPU_IS_LOST = 15 };
enum { PLAIN = 1, MIG = 2 };
static const unsigned long long GIB = 1ULL << 30;
static int sessions;

typedef struct { unsigned gpu, memory; } Utilization;
typedef struct { unsigned version; unsigned long long total, reserved, free, used; } Memory;

static int fault(const char *name) {
    const char *chosen = getenv("STANDIN_NVML");
    return chosen && !strcmp(chosen, name);
}

int nvmlInitWithFlags(unsigned flags) {
    if (fault("no driver")) return DRIVER_NOT_LOADED;
    sessions++;
    return SUCCESS;
}

int nvmlShutdown(void) {
    sessions--;
    return SUCCESS;
}

const char *nvmlErrorString(int code) { return "a fault"; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    if (fault("no driver")) return DRIVER_NOT_LOADED;
    *count = 2;
    return sessions == 1 ? SUCCESS : UNINITIALIZED;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, intptr_t *device) {
    *device = index + 1;
    return *device == MIG && fault("one lost") ? GPU_IS_LOST : SUCCESS;
}

int nvmlDeviceGetName(intptr_t device, char *name, unsigned length) {
    snprintf(name, length, "Stand-in %s", device == MIG ? "MIG" : "plain");
    return SUCCESS;
}

int nvmlDeviceGetUtilizationRates(intptr_t device, Utilization *rates) {
    if (device == MIG) return NOT_SUPPORTED;
    *rates = (Utilization){.gpu = 73, .memory = 20};
    return SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(intptr_t device, Memory *memory) {
    *memory = (Memory){.total = 80 * GIB, .reserved = GIB, .free = 69 * GIB, .used = 10 * GIB};
    return SUCCESS;
}
