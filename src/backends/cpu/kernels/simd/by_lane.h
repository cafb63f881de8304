/* The part of simd.h for levels that have no masked loads and stores. */
#ifndef COTAN_BACKENDS_CPU_SIMD_BY_LANE_H
#define COTAN_BACKENDS_CPU_SIMD_BY_LANE_H

ALWAYS_INLINE vec vec_load_part(const real *p, int n) {
    if (n == LANES) return vec_load(p);
    vec v = {0};
    for (int i = 0; i < LANES - 1; i++)
        if (i < n) v[i] = p[i];
    return v;
}

ALWAYS_INLINE void vec_store_part(real *p, vec v, int n) {
    if (n == LANES) {
        vec_store(p, v);
        return;
    }
    for (int i = 0; i < LANES - 1; i++)
        if (i < n) p[i] = v[i];
}

#endif
