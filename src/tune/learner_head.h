/* A new head: a mean over tokens or pixels, if there are any, and one linear layer. */
#ifndef COTAN_TUNE_LEARNER_HEAD_H
#define COTAN_TUNE_LEARNER_HEAD_H

#include "onnx/edit.h"
#include "tune/learner_state.h"

typedef struct head {
    const char *prefix; /* Of the names of its nodes, its weights and its inner values. */
    const char *output;
    const onnx_value *on;
    ct_tensor features; /* What `on` is for one group. */
    bool channels_first;
    bool pools;
    const char *mask; /* Unless NULL, the input that tells which tokens count. */
    int64_t width;
} head;

/* learner_head_nodes.c */
void write_head(const learner_state *s, onnx_edit *e, const head *h);

#endif
