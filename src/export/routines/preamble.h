/* A product and a sum must not fuse, or a * b - a * b would not be 0. */
#if defined(__clang__)
#pragma STDC FP_CONTRACT OFF
#elif defined(__GNUC__)
#pragma GCC optimize("fp-contract=off", "no-trapping-math", "no-math-errno")
#endif

#include <float.h>
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#ifdef __GNUC__
/* Kernels use the same bytes of the workspace for different types, so they must stay apart. */
#define KERNEL static __attribute__((noinline))
/* One formula serves integers of all widths, and a program may compare a value with itself. */
#pragma GCC diagnostic ignored "-Wtype-limits"
#pragma GCC diagnostic ignored "-Wtautological-compare"
#else
#define KERNEL static
#endif

#if defined(__GNUC__) && defined(__linux__)
/* Nothing here reads errno, and saying so lets square roots take vectors. */
float sqrtf(float x) __attribute__((const));
double sqrt(double x) __attribute__((const));
#endif

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int8_t i8;
typedef int16_t i16;
typedef int32_t i32;
typedef int64_t i64;
typedef float f32;
typedef double f64;

/* A place in the running function's part of the workspace. */
#define AT(offset) ((void *)(work + (offset)))
