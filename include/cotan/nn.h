/* Layers, losses, optimizers and the trainer.
 *
 * Layers, optimizers and trainers are all functions, written with the rest of the public API.
 * Scopes own them like any other value, and you can write your own in the same way. */
#ifndef COTAN_NN_H
#define COTAN_NN_H

#include <cotan/nn/init.h>
#include <cotan/nn/layers.h>
#include <cotan/nn/losses.h>
#include <cotan/nn/optimizers.h>
#include <cotan/nn/recurrent.h>
#include <cotan/nn/schedules.h>
#include <cotan/nn/state.h>
#include <cotan/nn/trainer.h>

#endif
