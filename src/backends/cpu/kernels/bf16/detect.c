/* Not all compilers have feature tests for these, and none asks the system for its leave. */
#include "backends/cpu/kernels/bf16/detect.h"

#include <cpuid.h>
#include <stdint.h>

#ifdef __linux__
#include <sys/syscall.h>
#include <unistd.h>
#endif

enum { FEATURE_LEAF = 7, AVX512_BF16 = 1 << 5, AMX_BF16 = 1 << 22, AMX_TILE = 1 << 24 };
/* The parts of a thread's state, as XCR0 numbers them. */
enum { TILE_CONFIG_STATE = 17, TILE_DATA_STATE = 18 };

typedef struct registers {
    unsigned eax, ebx, ecx, edx;
} registers;

static registers features(unsigned subleaf) {
    registers r;
    __cpuid_count(FEATURE_LEAF, subleaf, r.eax, r.ebx, r.ecx, r.edx);
    return r;
}

static bool has_all(uint32_t bits, uint32_t wanted) { return (bits & wanted) == wanted; }

static uint32_t saved_state(void) {
    uint32_t low;
    __asm__ volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
    return low;
}

/* Linux refuses before 5.16, or if a thread has a signal stack too small for the tiles. */
static bool request_tile_data(void) {
#ifdef __linux__
    enum { REQUEST_PERMISSION = 0x1023 }; /* ARCH_REQ_XCOMP_PERM, which older headers lack */
    return syscall(SYS_arch_prctl, (long)REQUEST_PERMISSION, (long)TILE_DATA_STATE) == 0;
#else
    return false;
#endif
}

bool has_bf16_vectors(void) {
    unsigned last_subleaf = features(0).eax;
    return last_subleaf >= 1 && has_all(features(1).eax, AVX512_BF16);
}

bool obtain_bf16_tiles(void) {
    return has_all(features(0).edx, AMX_TILE | AMX_BF16) &&
           has_all(saved_state(), 1 << TILE_CONFIG_STATE | 1 << TILE_DATA_STATE) &&
           request_tile_data();
}
