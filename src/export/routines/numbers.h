/* What the formulas of codegen/formulas.c call. */

/* The C library's functions, by type. */
#define copysign_f32 copysignf
#define copysign_f64 copysign
#define erfc_f32 erfcf
#define erfc_f64 erfc
#define exp_f32 expf
#define exp_f64 exp
#define fabs_f32 fabsf
#define fabs_f64 fabs
#define fmod_f32 fmodf
#define fmod_f64 fmod
#define tanh_f32 tanhf
#define tanh_f64 tanh

#define MIN(a, b) ((a) < (b) ? (a) : (b))

#define MAX(a, b) ((a) > (b) ? (a) : (b))

static inline bool is_nan_f32(f32 x) { return isnan(x); }

static inline bool is_nan_f64(f64 x) { return isnan(x); }

static inline bool is_nan_T(T x) {
    (void)x;
    return false;
}

static inline T logistic_T(T x) {
    const T small = exp_T(-fabs_T(x));
    return (x < 0 ? small : 1) / (1 + small);
}

/* factor * x, where the factor falls faster than x can grow. */
static inline T vanishing_T(T factor, T x) { return factor == 0 && !isfinite(x) ? 0 : factor * x; }

static inline T normal_below_T(T x) { return erfc_T(-x * (T)ROOT_OF_HALF) / 2; }

static inline T gelu_logit_T(T x) { return x * ((T)GELU_LINEAR + (T)GELU_CUBIC * x * x); }

static inline T gelu_tanh_slope_T(T x) {
    const T u = gelu_logit_T(x), du = (T)GELU_LINEAR + (T)(3 * GELU_CUBIC) * x * x;
    return logistic_T(u) + vanishing_T(logistic_T(u) * logistic_T(-u), x * du);
}

/* The remainder with the sign of b. */
static inline T mod_T(T a, T b) {
    const T rest = fmod_T(a, b);
    if (rest == 0) return copysign_T(0, b);
    return (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline i64 fmod_i64(i64 a, i64 b) { return b && b != -1 ? a % b : 0; }

static inline i64 mod_i64(i64 a, i64 b) {
    const i64 rest = fmod_i64(a, b);
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

static inline u64 pow_u64(u64 base, u64 exponent) {
    u64 result = 1;
    for (; exponent; exponent /= 2, base *= base)
        if (exponent % 2) result *= base;
    return result;
}

/* Rounded to odd, so that a second rounding, to 16 bits, gives what a single one would. */
static inline f32 odd_f32_of_f64(f64 x) {
    const f32 rounded = (f32)x;
    if (rounded == x || isnan(x)) return rounded;
    return float_from_bits((float_bits(rounded) - (fabs((f64)rounded) > fabs(x))) | 1U);
}

static inline f32 odd_f32_of_u64(u64 x) {
    u64 last = 1;
    while (x / last >> FLT_MANT_DIG) last *= 2;
    return (f32)(x % last ? (x - x % last) | last : x);
}

static inline f32 odd_f32_of_i64(i64 x) {
    return x < 0 ? -odd_f32_of_u64(0 - (u64)x) : odd_f32_of_u64((u64)x);
}
