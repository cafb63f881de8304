#include "backends/cpu/kernels/caches.h"

#include <unistd.h>

#define KIB INT64_C(1024)

caches cpu_caches(void) {
    caches c = {.l1 = 32 * KIB, .l2 = 512 * KIB};
#ifdef _SC_LEVEL1_DCACHE_SIZE
    /* Virtual machines report all sorts of things. */
    long l1 = sysconf(_SC_LEVEL1_DCACHE_SIZE), l2 = sysconf(_SC_LEVEL2_CACHE_SIZE);
    if (l1 >= 16 * KIB && l1 <= 256 * KIB) c.l1 = l1;
    if (l2 >= 256 * KIB && l2 <= 4096 * KIB) c.l2 = l2;
#endif
    return c;
}
