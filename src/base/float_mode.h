/* The floating-point state of this thread's processor.
 *
 * The library computes *quietly*: no exception traps, and results round to nearest. Afterwards the
 * host has its state back, down to the sticky flags. Only the treatment of subnormal numbers is the
 * host's inside too. */
#ifndef COTAN_BASE_FLOAT_MODE_H
#define COTAN_BASE_FLOAT_MODE_H

#include <stdbool.h>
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

/* Whether subnormal numbers count as zero, as some of the bits of FLUSHING. Many processors take
 * over a hundred cycles for each operation on one otherwise. */
typedef unsigned float_mode;

static inline float_mode present_float_mode(void) { return (float_mode)float_control() & FLUSHING; }

/* Returns the mode from before. */
static inline float_mode set_float_mode(float_mode mode) {
    uint64_t bits = float_control();
    float_mode before = (float_mode)bits & FLUSHING;
    if (mode != before) set_float_control(bits ^ before ^ mode);
    return before;
}

/* Both return whether the thread was quiet before, and do nothing if there is nothing to change.
 * The second also serves for calling the host, which may then change its state. */
bool quieten_floats(void);
bool give_floats_back(void);

static inline void end_quiet_floats(const bool *was_quiet) {
    if (!*was_quiet) give_floats_back();
}

/* Quiet until the end of the block. Every way into the library that computes passes one. */
#define QUIET_FLOATS()                                                                             \
    __attribute__((cleanup(end_quiet_floats), unused)) const bool was_quiet = quieten_floats()

#endif
