/* Cotan, a differentiable tensor compiler. This header brings in all of libcotan. */
#ifndef COTAN_COTAN_H
#define COTAN_COTAN_H

#include <cotan/binding.h>
#include <cotan/cache.h>
#include <cotan/context.h>
#include <cotan/control.h>
#include <cotan/explain.h>
#include <cotan/export.h>
#include <cotan/function.h>
#include <cotan/grad.h>
#include <cotan/mesh.h>
#include <cotan/nn.h>
#include <cotan/ops.h>
#include <cotan/parallel.h>
#include <cotan/tape.h>
#include <cotan/types.h>
#include <cotan/value.h>
#include <cotan/vmap.h>

#endif
