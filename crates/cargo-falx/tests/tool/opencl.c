// An OpenCL loader with PLATFORMS platforms, 0 or 1, whose device knows nothing but its name.

#include <string.h>

enum { INVALID_VALUE = -30, PLATFORM_NOT_FOUND = -1001, DEVICE_NAME = 0x102b };

static int list(void **items, unsigned *count) {
    static char item;
    if (items) *items = &item;
    if (count) *count = 1;
    return 0;
}

static int answer(const char *text, void *value, size_t *size) {
    if (value) strcpy(value, text);
    if (size) *size = strlen(text) + 1;
    return 0;
}

int clGetPlatformIDs(unsigned room, void **items, unsigned *count) {
    return PLATFORMS ? list(items, count) : PLATFORM_NOT_FOUND;
}

int clGetDeviceIDs(void *platform, unsigned long type, unsigned room, void **items, unsigned *count) {
    return list(items, count);
}

int clGetPlatformInfo(void *platform, unsigned query, size_t room, void *value, size_t *size) {
    return answer("Mock", value, size);
}

int clGetDeviceInfo(void *device, unsigned query, size_t room, void *value, size_t *size) {
    return query == DEVICE_NAME ? answer("Old", value, size) : INVALID_VALUE;
}
