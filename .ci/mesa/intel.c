// Preloaded, this shows Mesa's ANV an Intel GPU that runs nothing. It stands in for the kernel's `xe`
// driver, as Mesa's own shims do for other GPUs. INTEL_GPU_ID is its PCI id.

#define _GNU_SOURCE
#include <drm/xe_drm.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <xf86drm.h>

// The GPU's node is a sparse file, in which each handle has a range of this size to map.
#define RANGE (1ull << 34)

static char path[32], *nodes[DRM_NODE_MAX] = {path, path, path};
static drmPciBusInfo bus;
static drmPciDeviceInfo chip = {.vendor_id = 0x8086};
static drmDevice gpu = {nodes, 1 << DRM_NODE_RENDER, DRM_BUS_PCI, {.pci = &bus}, {.pci = &chip}};
static _Atomic __u32 handles;

__attribute__((constructor)) static void start(void) {
    int file = memfd_create("gpu", MFD_CLOEXEC);
    if (ftruncate(file, RANGE << 24)) abort();
    sprintf(path, "/proc/self/fd/%d", file);
    chip.device_id = strtol(getenv("INTEL_GPU_ID"), NULL, 16);
}

int drmGetDevices2(uint32_t flags, drmDevicePtr all[], int room) {
    if (all) *all = &gpu;
    return 1;
}

int drmGetDevice2(int file, uint32_t flags, drmDevicePtr *device) {
    *device = &gpu;
    return 0;
}

drmVersionPtr drmGetVersion(int file) {
    static drmVersion version = {.name_len = 2, .name = "xe"};
    return &version;
}

void drmFreeDevices(drmDevicePtr all[], int count) {}
void drmFreeDevice(drmDevicePtr *device) {}
void drmFreeVersion(drmVersionPtr version) {}

static int answer(struct drm_xe_device_query *query, const void *bytes, size_t size) {
    if (query->size) memcpy((void *)query->data, bytes, size);
    query->size = size;
    return 0;
}

#define LIST(it, items, count) answer(query, &it, sizeof it + count * sizeof *it.items)

// It has one engine and 16 cores, and shares the host's memory.
static int ask(struct drm_xe_device_query *query) {
    static const struct drm_xe_query_config config = {5, .info = {[DRM_XE_QUERY_CONFIG_MIN_ALIGNMENT] = 4096, 48}};
    static const struct drm_xe_query_engines engines = {1, .engines = {{{DRM_XE_ENGINE_CLASS_RENDER}}}};
    static const struct drm_xe_query_gt_list tiles = {1, .gt_list = {{.reference_clock = 19200000}}};
    static const struct drm_xe_query_mem_regions memory = {1, .mem_regions = {{.total_size = 16ull << 30}}};
    static const struct { __u16 tile, type; __u32 size; __u64 mask; } topology[] = {
        {0, DRM_XE_TOPO_DSS_GEOMETRY, 8, 0xffff},
        {0, DRM_XE_TOPO_L3_BANK, 8, 0xff},
        {0, DRM_XE_TOPO_EU_PER_DSS, 8, 0xff},
    };
    // Each is a key, a length and a value: 8 vector engines in a core, and 8 threads in each.
    static const __u32 hardware[][3] = {{3, 1, 8}, {15, 1, 8}};
    switch (query->query) {
        case DRM_XE_DEVICE_QUERY_HWCONFIG: return answer(query, hardware, sizeof hardware);
        case DRM_XE_DEVICE_QUERY_CONFIG: return LIST(config, info, 5);
        case DRM_XE_DEVICE_QUERY_ENGINES: return LIST(engines, engines, 1);
        case DRM_XE_DEVICE_QUERY_GT_LIST: return LIST(tiles, gt_list, 1);
        case DRM_XE_DEVICE_QUERY_MEM_REGIONS: return LIST(memory, mem_regions, 1);
        case DRM_XE_DEVICE_QUERY_GT_TOPOLOGY: return answer(query, topology, sizeof topology);
        default: return errno = EINVAL, -1;
    }
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *it = va_arg(rest, void *);
    va_end(rest);
    if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return syscall(SYS_ioctl, file, request, it);
    switch (request) {
        case DRM_IOCTL_XE_DEVICE_QUERY: return ask(it);
        case DRM_IOCTL_GET_CAP: ((struct drm_get_cap *)it)->value = 1; break;
        case DRM_IOCTL_SYNCOBJ_CREATE: ((struct drm_syncobj_create *)it)->handle = ++handles; break;
        case DRM_IOCTL_XE_GEM_CREATE: ((struct drm_xe_gem_create *)it)->handle = ++handles; break;
        case DRM_IOCTL_XE_GEM_MMAP_OFFSET: {
            struct drm_xe_gem_mmap_offset *map = it;
            map->offset = map->handle * RANGE;
        }
    }
    return 0;
}
