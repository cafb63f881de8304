/* The table of levels. This file is built without any level's flags, and reads only their data. */
#include "backends/cpu/kernels/kernels.h"

#include "backends/cpu/kernels/bf16/detect.h"
#include "base/util.h"

static bool always(void) { return true; }

/* The compiler's feature tests also check that the system saves the wide registers. */
#ifdef HAVE_AVX2
extern const float_kernels kernels_avx2_f32, kernels_avx2_f64;

static bool has_avx2(void) {
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}
#endif

#ifdef HAVE_AVX512
extern const float_kernels kernels_avx512_f32, kernels_avx512_f64;

static bool has_avx512(void) {
    return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}
#endif

#ifdef HAVE_BF16
matmul_maker prepare_bf16_vectors_avx512_f32, prepare_bf16_tiles_avx512_f32;

static bool has_avx512_bf16(void) { return has_avx512() && has_bf16_vectors(); }
static bool has_amx(void) { return has_avx512_bf16() && obtain_bf16_tiles(); }
#endif

#ifdef HAVE_NEON
extern const float_kernels kernels_neon_f32, kernels_neon_f64;
#endif

extern const float_kernels kernels_generic_f32, kernels_generic_f64;

const cpu_level cpu_levels[] = {
#ifdef HAVE_BF16
    {"amx", has_amx, &kernels_avx512_f32, &kernels_avx512_f64, prepare_bf16_tiles_avx512_f32},
    {"avx512_bf16", has_avx512_bf16, &kernels_avx512_f32, &kernels_avx512_f64,
     prepare_bf16_vectors_avx512_f32},
#endif
#ifdef HAVE_AVX512
    {"avx512", has_avx512, &kernels_avx512_f32, &kernels_avx512_f64, NULL},
#endif
#ifdef HAVE_AVX2
    {"avx2", has_avx2, &kernels_avx2_f32, &kernels_avx2_f64, NULL},
#endif
#ifdef HAVE_NEON
    {"neon", always, &kernels_neon_f32, &kernels_neon_f64, NULL},
#endif
    {"generic", always, &kernels_generic_f32, &kernels_generic_f64, NULL},
};

const int cpu_level_count = (int)COUNT_OF(cpu_levels);
