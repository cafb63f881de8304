/* The language of kernels is what C99, OpenCL C 1.2 and CUDA C++ have in common, with their maths
 * functions. Products and sums are not contracted, so write fma where it is wanted. A dialect
 * defines
 *
 *     i64, u64, INFINITY, NAN, and HAS_DOUBLES if there are any
 *     KERNEL, INLINE                what starts a kernel, and a function of the prelude
 *     BUFFER(T, name), BIND(T, name)  a parameter, and the statement that makes a pointer of it
 *     GLOBAL                        goes before the type that a pointer to a buffer points to
 *     SHARED                        an array of the group's, in the kernel's outermost block
 *     BARRIER()                     all the group's threads must reach it. It orders SHARED arrays
 *     GROUP, LANE                   the group's number, as an Index, and the thread's within it
 *     UNROLL                        goes before a loop
 *     ZERO_UINT4, BITS_OF(f32), FLOAT_FROM(u32), LEADING_ZEROS(u64)
 *     ATOMIC_MAX(p, x), ATOMIC_SWAP_IF(p, old, x)  on a u32 of a buffer. Both give what it held
 *
 * The prelude adds the other types by their names in Cotan, GROUP_SIZE, THREAD (the number among
 * all threads), MIN, MAX, REJECT(), and the functions that formulas.c uses. */
#ifndef COTAN_BACKENDS_GPU_KERNELS_PRELUDE_H
#define COTAN_BACKENDS_GPU_KERNELS_PRELUDE_H

/* In parts, and NULL after the last. */
extern const char *const prelude[];

#endif
