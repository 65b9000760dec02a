// A shim ends every wait at once, and leaves a timeline's value unwritten. falx would take that for a lost device.

#include <string.h>
#include <xf86drm.h>

int drmSyncobjQuery2(int file, uint32_t *handles, uint64_t *values, uint32_t count, uint32_t flags) {
    memset(values, 0, count * sizeof *values);
    return 0;
}
