// What makes a host's C++ compiler take CUDA C. It includes nothing, so that it compiles quickly.

struct kernel_entry {
    void (*run)();
    void (*call)(void (*run)(), const __UINT64_TYPE__ *parameters);
    __SIZE_TYPE__ parameters;
};

struct running_thread {
    struct {
        unsigned x;
    } block, thread;
    void (*barrier)();
} stand_in_now;

// Braces evaluate their items in order.
template <class... P> static void call_with(void (*run)(), const __UINT64_TYPE__ *word) {
    static_assert(((sizeof(P) == sizeof *word) && ...));
    struct call {
        call(void (*f)(P...), P... p) { f(p...); }
    };
    call{(void (*)(P...))run, (P)*word++...};
}

template <class... P> static kernel_entry entry_of(void (*run)(P...)) {
    return {(void (*)())run, call_with<P...>, sizeof...(P)};
}

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __syncthreads() stand_in_now.barrier()
#define blockIdx stand_in_now.block
#define threadIdx stand_in_now.thread

#define VECTOR(T, name)                                                                            \
    struct __align__(16) name {                                                                    \
        T x, y, z, w;                                                                              \
    };                                                                                             \
    static inline name make_##name(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTOR(unsigned, uint4) VECTOR(float, float4)

static inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
static inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
static inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }

// Only one thread runs at a time.
static inline unsigned atomicCAS(unsigned *at, unsigned expected, unsigned x) {
    const unsigned old = *at;
    if (old == expected) *at = x;
    return old;
}
static inline unsigned atomicMax(unsigned *at, unsigned x) {
    return x > *at ? atomicCAS(at, *at, x) : *at;
}

#define UNARY(name)                                                                                \
    static inline float name(float x) { return __builtin_##name##f(x); }                           \
    static inline double name(double x) { return __builtin_##name(x); }
#define BINARY(name)                                                                               \
    static inline float name(float x, float y) { return __builtin_##name##f(x, y); }               \
    static inline double name(double x, double y) { return __builtin_##name(x, y); }
#define PREDICATE(name) template <class T> static inline bool name(T x) { return __builtin_##name(x); }

UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2) UNARY(log10) UNARY(log1p) UNARY(sqrt)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan) UNARY(erf) UNARY(erfc)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(lgamma)
UNARY(floor) UNARY(ceil) UNARY(rint) UNARY(round) UNARY(trunc) UNARY(fabs)
BINARY(pow) BINARY(fmod) BINARY(fmin) BINARY(fmax) BINARY(copysign) BINARY(atan2) BINARY(hypot)
PREDICATE(isnan) PREDICATE(isinf) PREDICATE(isfinite) PREDICATE(signbit)
static inline float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
static inline double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }

#undef VECTOR
#undef UNARY
#undef BINARY
#undef PREDICATE
