/* The routines as C, for the linters. It is no part of the library; see export/routines.c. */
#include <math.h>
#define sqrtf root_f32 /* The preamble declares these two again. */
#define sqrt root_f64
#include "export/routines/preamble.h"

typedef f32 T;
typedef int status;
#define copysign_T copysignf
#define erfc_T erfcf
#define exp_T expf
#define fabs_T fabsf
#define fmod_T fmodf
const long *sorted_i64(long *room, const i64 *x, long step, long count, bool descending);

#include "base/gelu.h"
#include "base/half.h"
#include "base/philox.h"
#include "ops/factorings.h"

#include "export/routines/numbers.h"

#include "export/routines/moves.h"
#include "export/routines/order.h"
#include "export/routines/sums.h"

#include "export/routines/control.h"
#include "export/routines/indexing.h"
#include "export/routines/products.h"

#include "export/routines/windows.h"
