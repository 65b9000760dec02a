// A Vulkan loader that passes everything on to the real one, which FALX_TEST_LOADER names, and changes
// some answers. The words in FALX_TEST_MOCK choose which, and so does `mock_fault` while a test runs.

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_LOST = -4, UNKNOWN = -13 };
enum { PROPERTIES_1_1 = 50, FEATURES_1_2 = 51, BUFFER_DEVICE_ADDRESS = 38 };
enum Fault { NONE, REJECTS, LOST_AT_SUBMIT, LOST_AT_WAIT, COUNTER_JUMPS };

typedef struct Link { uint32_t type; struct Link *next; uint32_t words[]; } Link;
typedef void *(*Find)(void *, const char *);

static _Atomic int fault;
void mock_fault(int which) { fault = which; }

static int is(const char *word) { return strstr(getenv("FALX_TEST_MOCK"), word) != NULL; }

// Declares the mock's function of this name, and a pointer to the real one.
#define WRAP(result, name, ...) static result (*real_##name)(__VA_ARGS__); static result name(__VA_ARGS__)
#define OFFER(name) if (found && !strcmp(wanted, "vk" #name)) return real_##name = found, name

static void disguise(uint32_t *properties) {
    if (is("old")) properties[0] = 1 << 22 | 1 << 12; // apiVersion
    if (is("nvidia")) properties[2] = 0x10de;         // vendorID
    properties[4] = is("gpu") ? 2 : 4;                // deviceType
}

WRAP(void, GetPhysicalDeviceProperties, void *device, uint32_t *properties) {
    real_GetPhysicalDeviceProperties(device, properties);
    disguise(properties);
}

WRAP(void, GetPhysicalDeviceProperties2, void *device, Link *link) {
    real_GetPhysicalDeviceProperties2(device, link);
    disguise(link->words);
    // This is the UUID of the mock NVIDIA driver's GPU.
    for (; link; link = link->next)
        if (link->type == PROPERTIES_1_1) memset(link->words, 7, 16);
}

WRAP(void, GetPhysicalDeviceFeatures2, void *device, Link *link) {
    real_GetPhysicalDeviceFeatures2(device, link);
    for (; link; link = link->next)
        if (link->type == FEATURES_1_2 && is("no-addresses")) link->words[BUFFER_DEVICE_ADDRESS] = 0;
}

WRAP(int, CreateComputePipelines, void *device, void *cache, uint32_t count, void *infos, void *allocator, void *out) {
    return fault == REJECTS ? UNKNOWN : real_CreateComputePipelines(device, cache, count, infos, allocator, out);
}

// After any of these faults, nothing that is submitted runs.
WRAP(int, QueueSubmit, void *queue, uint32_t count, void *infos, void *fence) {
    if (fault >= LOST_AT_SUBMIT) return fault == LOST_AT_SUBMIT ? DEVICE_LOST : 0;
    return real_QueueSubmit(queue, count, infos, fence);
}

WRAP(int, WaitSemaphores, void *device, void *info, uint64_t timeout) {
    if (fault >= LOST_AT_WAIT) return fault == LOST_AT_WAIT ? DEVICE_LOST : 0;
    return real_WaitSemaphores(device, info, timeout);
}

WRAP(int, GetSemaphoreCounterValue, void *device, void *semaphore, uint64_t *value) {
    if (fault == COUNTER_JUMPS) return *value = UINT64_MAX, 0;
    return real_GetSemaphoreCounterValue(device, semaphore, value);
}

WRAP(void *, GetDeviceProcAddr, void *device, const char *wanted) {
    void *found = real_GetDeviceProcAddr(device, wanted);
    OFFER(CreateComputePipelines);
    OFFER(QueueSubmit);
    OFFER(WaitSemaphores);
    OFFER(GetSemaphoreCounterValue);
    return found;
}

void *vkGetInstanceProcAddr(void *instance, const char *wanted) {
    if (is("forbidden")) abort();
    Find find = (Find)dlsym(dlopen(getenv("FALX_TEST_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
    void *found = find(instance, wanted);
    OFFER(GetPhysicalDeviceProperties);
    OFFER(GetPhysicalDeviceProperties2);
    OFFER(GetPhysicalDeviceFeatures2);
    OFFER(GetDeviceProcAddr);
    return found;
}
