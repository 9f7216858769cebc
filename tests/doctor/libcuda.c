/* A stand-in for the CUDA driver library: FAKE_GPUS Tesla T4s, unless FAKE_INIT gives cuInit an error code. */
#include <stdlib.h>
#include <string.h>

static int setting(const char *name) { return getenv(name) ? atoi(getenv(name)) : 0; }

int cuInit(unsigned flags) { return getenv("CUDA_VISIBLE_DEVICES") ? 100 : setting("FAKE_INIT"); }
int cuDriverGetVersion(int *version) { *version = 12040; return 0; }
int cuDeviceGetCount(int *count) { *count = setting("FAKE_GPUS"); return setting("FAKE_COUNT_ERROR"); }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetName(char *name, int length, int device) { strncpy(name, "Tesla T4", length); return 0; }
int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, 0xa0 + device, 16); return 0; }
int cuDeviceGetAttribute(int *value, int attribute, int device) {
    *value = attribute == 75 ? 7 : attribute == 76 ? 5 : -1;
    return 0;
}
