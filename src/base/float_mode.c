/* Changing the state costs far more than reading it, so only what differs is written. */
#include "base/float_mode.h"

#if defined(__x86_64__)

/* The C library still rounds digits and raises some exceptions on the x87. */
typedef struct float_state {
    uint32_t mxcsr;
    uint16_t x87_control, x87_status;
} float_state;

enum {
    SSE_MASKS = 0x1f80,
    SSE_ROUNDING = 0x6000,
    X87_MASKS = 0x3f,
    X87_ROUNDING = 0xc00,
    X87_FLAGS = 0x80ff,
    X87_PENDING = 0x80
};

static float_state present_state(void) {
    float_state s = {.mxcsr = (uint32_t)float_control()};
    __asm__ volatile("fnstcw %0; fnstsw %1" : "=m"(s.x87_control), "=a"(s.x87_status));
    s.x87_status &= X87_FLAGS;
    return s;
}

/* Only the whole environment has the flags. And fldcw would spring a trap that is pending. */
static void change_x87(float_state from, float_state to) {
    if (to.x87_status == from.x87_status && !(from.x87_status & X87_PENDING)) {
        if (to.x87_control != from.x87_control) __asm__ volatile("fldcw %0" ::"m"(to.x87_control));
        return;
    }
    struct {
        uint32_t control, status, rest[5];
    } whole;
    __asm__ volatile("fnstenv %0" : "=m"(whole));
    whole.control = to.x87_control;
    whole.status = (whole.status & ~(uint32_t)X87_FLAGS) | to.x87_status;
    __asm__ volatile("fldenv %0" ::"m"(whole));
}

static void change_state(float_state from, float_state to) {
    if (to.mxcsr != from.mxcsr) set_float_control(to.mxcsr);
    change_x87(from, to);
}

static void silence(const float_state *s) {
    float_state quiet = *s;
    quiet.mxcsr = (quiet.mxcsr | SSE_MASKS) & ~(uint32_t)SSE_ROUNDING;
    quiet.x87_control = (uint16_t)((quiet.x87_control | X87_MASKS) & ~X87_ROUNDING);
    change_state(*s, quiet);
}

static void put_back(const float_state *s) { change_state(present_state(), *s); }

#elif defined(__aarch64__)

typedef struct float_state {
    uint64_t fpcr, fpsr;
} float_state;

enum { TRAPS = 0x9f00, ROUNDING = 3 << 22 };

static uint64_t float_status(void) {
    uint64_t bits;
    __asm__ volatile("mrs %0, fpsr" : "=r"(bits));
    return bits;
}

static float_state present_state(void) { return (float_state){float_control(), float_status()}; }

static void silence(const float_state *s) {
    if (s->fpcr & (TRAPS | ROUNDING)) set_float_control(s->fpcr & ~(uint64_t)(TRAPS | ROUNDING));
}

static void put_back(const float_state *s) {
    if (float_status() != s->fpsr) __asm__ volatile("msr fpsr, %0" ::"r"(s->fpsr));
    if (float_control() != s->fpcr) set_float_control(s->fpcr);
}

#else
#include <fenv.h>

typedef fenv_t float_state;

static float_state present_state(void) {
    float_state s;
    fegetenv(&s);
    return s;
}

static void silence(const float_state *s) {
    float_state held = *s;
    feholdexcept(&held);
    fesetround(FE_TONEAREST);
}

static void put_back(const float_state *s) { fesetenv(s); }

#endif

static _Thread_local struct {
    bool is_quiet;
    float_state hosts;
} self;

bool quieten_floats(void) {
    if (self.is_quiet) return true;
    self.is_quiet = true;
    self.hosts = present_state();
    silence(&self.hosts);
    return false;
}

bool give_floats_back(void) {
    if (!self.is_quiet) return false;
    self.is_quiet = false;
    put_back(&self.hosts);
    return true;
}
