/* The fake libnvidia-ml.so.1. FAKE_THROTTLE holds the bits of its reasons. */
#include <stdlib.h>
#include <string.h>

int nvmlInit_v2(void);
int nvmlDeviceGetHandleByUUID(const char *uuid, void **device);
int nvmlDeviceGetClockInfo(void *device, int type, unsigned *mhz);
int nvmlDeviceGetCurrentClocksEventReasons(void *device, unsigned long long *reasons);

int nvmlInit_v2(void) {
    return 0;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
    *device = device;
    return strcmp(uuid, "GPU-01010101-0101-0101-0101-010101010101") != 0;
}

int nvmlDeviceGetClockInfo(void *device, int type, unsigned *mhz) {
    *mhz = type == 1 ? 1755 : 2619;
    return 0;
}

int nvmlDeviceGetCurrentClocksEventReasons(void *device, unsigned long long *reasons) {
    const char *planted = getenv("FAKE_THROTTLE");
    *reasons = planted ? strtoull(planted, NULL, 0) : 0;
    return 0;
}
