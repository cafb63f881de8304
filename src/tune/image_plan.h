/* How an image becomes a model's input: it is resized, cropped in the middle, and normalised. */
#ifndef COTAN_TUNE_IMAGE_PLAN_H
#define COTAN_TUNE_IMAGE_PLAN_H

#include "data/image.h"
#include "tune/source.h"

typedef struct image_size {
    int64_t height, width;
} image_size;

/* What the recipe's "images" holds. */
typedef struct image_plan {
    image_size size; /* Of the crop. */
    /* At least `size`. Unless stretched to this, an image keeps its proportions and covers it. */
    image_size resized;
    bool stretch;
    image_filter filter;
    double mean[RGB], deviation[RGB]; /* For pixels from 0 to 1. */
} image_plan;

typedef enum image_layout { CHANNELS_FIRST, CHANNELS_LAST, NO_CHANNELS, FLAT } image_layout;

/* What the model takes. */
typedef struct image_input {
    const ct_onnx_port *port;
    image_layout layout; /* A flat vector has its channels first. */
    int64_t channels;    /* 1 or RGB. */
    image_size size;     /* An axis that the model leaves open is 0. */
    bool bytes;          /* It takes integers, so the pixels go in as they are. */
} image_input;

/* image_input.c. `wanted` is a size or zeros, and tells how to fold a flat vector. */
bool find_image_input(const task *t, image_size wanted, image_input *out);

/* image_plan.c: settles the plan, announces it, and if deciding records it. */
bool plan_images(const task *t, bool deciding, image_input *input, image_plan *out);

/* image_config.c. Each of these changes only what its JSON gives. */

bool read_plan_recipe(const task *t, const json_t *json, image_plan *plan);
/* From the files of transformers or timm. `path` gets the file's, or "" if there is none. */
bool read_plan_config(const task *t, image_plan *plan, char path[PATH_MAX]);
/* NULL if there is no memory. */
json_t *plan_recipe(const image_plan *plan);

#endif
