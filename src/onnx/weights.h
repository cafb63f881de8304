/* What the steps of onnx_find_weights share. A file does not say which of its tensors were
 * parameters, so they are told by what the graph does with them, and by what they hold. */
#ifndef COTAN_ONNX_WEIGHTS_H
#define COTAN_ONNX_WEIGHTS_H

#include "onnx/ops/operator.h"
#include "onnx/torch_notes.h"

/* What becomes of a value's elements, wherever operators move them. */
enum {
    USE_WEIGHT = 1 << 0,     /* An operator takes it as a weight or a bias. */
    USE_FACTOR = 1 << 1,     /* It is multiplied element by element. */
    USE_TERM = 1 << 2,       /* It is added or subtracted. */
    USE_OTHER = 1 << 3,      /* Any other computation, or it is an output. */
    USE_NORMALIZER = 1 << 4, /* It centres or scales an input. */
    USE_STATE = 1 << 5,      /* A recurrent layer starts from it. */
    USE_SETTING = 1 << 6,
    USE_MASK = 1 << 7,
    USE_ROTARY = 1 << 8,
    USE_STATISTIC = 1 << 9,
    USE_QUANTIZED = 1 << 10,
    USE_CALIBRATION = 1 << 11,
    /* These say what happens to it on the way, or to what is computed from it. */
    USE_CHOSEN = 1 << 12, /* It is a side of a Where, or is cut to a triangle. */
    USE_SCORES = 1 << 13, /* Elementwise arithmetic takes it to a softmax. */
    USE_ANGLE = 1 << 14,  /* Products take it to a sine or a cosine. */
    USE_LOOKED_UP = 1 << 15,

    USES_COMPUTED = USE_WEIGHT | USE_FACTOR | USE_TERM | USE_OTHER | USE_NORMALIZER | USE_STATE,
};

/* Where a value's elements come from. */
enum {
    FROM_DATA = 1 << 0,      /* They depend on an input's elements. */
    FROM_INPUT = 1 << 1,     /* They are an input's, at most shifted and scaled. */
    FROM_CENTRING = 1 << 2,  /* Those, less a mean. */
    FROM_QUANTIZED = 1 << 3, /* Quantised integers, or the scale that goes with them. */
};

typedef struct value_facts {
    unsigned uses, source;
    /* The first node that reads it, Identity apart. */
    const onnx_node *reader;
    /* The stored value, if this is an Identity that stands for a weight of its own. */
    const onnx_value *merged_with;
    /* The value whose parameter it shares. */
    const onnx_value *tied_to;
    torch_origin origin;
    const char *fixed_because;
    bool trainable, quantized;
} value_facts;

typedef struct survey {
    onnx_model *model;
    value_facts *facts; /* By the value's index. */
} survey;

static inline value_facts *facts_of(const survey *s, const onnx_value *v) {
    return &s->facts[v->index];
}

/* weights_uses.c */

/* Whether the node's operator is among `names`, which are parted by spaces. Takes NULL. */
bool is_op(const onnx_node *node, const char *names);
/* Sets `uses` and `source`. The uses of an Identity with `merged_with` are its own. */
void find_uses(const survey *s);

/* weights_contents.c: these take tensors of floats. */

typedef struct contents {
    /* How many different elements there are, where 3 stands for more too. */
    int levels;
    /* The lowest and the highest, if there are fewer than 3. */
    double low, high;
} contents;

contents contents_of(ct_tensor x);
/* Whether it has at most one axis longer than 1. */
bool is_vector(ct_tensor x);
/* Whether its rows hold the sines or cosines of multiples of their positions. */
bool is_sinusoidal(ct_tensor x);
/* Whether it is a vector of positive numbers that fall. */
bool is_falling(ct_tensor x);
/* The hash of a matrix's first and last rows, if `axis` is 0, or else columns. */
uint64_t hash_of_edges(ct_tensor matrix, int64_t axis);
bool same_elements(ct_tensor a, ct_tensor b);

/* weights_rules.c */

/* Whether the exporter made up the name, as it does for what it has computed. */
bool is_made_up(const char *name);
/* Sets `trainable`, or `fixed_because`, for each stored or untied value. */
void judge_weights(const survey *s);

/* weights_untie.c: sets `reader` and `merged_with`. An untied value gets its source's tensor. */
void untie_merged(const survey *s);

/* weights_tie.c: sets `tied_to` and `transposed` among the trainable values. */
void tie_copies(const survey *s);

#endif
