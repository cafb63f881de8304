/* Whether this thread's processor takes subnormal numbers as zero. Many take over a hundred cycles
 * for each operation on one otherwise. */
#ifndef COTAN_BASE_FLOAT_MODE_H
#define COTAN_BASE_FLOAT_MODE_H

#include <stdint.h>

#if defined(__x86_64__)
enum { FLUSHING = 1 << 15 | 1 << 6 }; /* MXCSR's FTZ for results, and DAZ for operands. */

static inline uint64_t float_control(void) { return __builtin_ia32_stmxcsr(); }
static inline void set_float_control(uint64_t bits) { __builtin_ia32_ldmxcsr((unsigned)bits); }
#elif defined(__aarch64__)
enum { FLUSHING = 1 << 24 }; /* FPCR's FZ */

static inline uint64_t float_control(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpcr" : "=r"(bits));
    return bits;
}
static inline void set_float_control(uint64_t bits) {
    __asm__ volatile("msr fpcr, %0" ::"r"(bits));
}
#else
enum { FLUSHING = 0 };

static inline uint64_t float_control(void) { return 0; }
static inline void set_float_control(uint64_t bits) { (void)bits; }
#endif

/* Some of the bits of FLUSHING. */
typedef unsigned float_mode;

static inline float_mode present_float_mode(void) { return (float_mode)float_control() & FLUSHING; }

/* Returns the mode from before. */
static inline float_mode set_float_mode(float_mode mode) {
    uint64_t bits = float_control();
    float_mode before = (float_mode)bits & FLUSHING;
    if (mode != before) set_float_control(bits ^ before ^ mode);
    return before;
}

/* Around a plan that flushes, on the caller's thread. They do not nest. */
void start_flushing(void);
void stop_flushing(void);
/* The present mode, less what start_flushing has added. */
float_mode hosts_float_mode(void);

#endif
