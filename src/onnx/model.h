/* A loaded file: its messages, and their graphs with every name resolved.
 *
 * Local functions are inlined, and a graph lists its nodes so that each follows what it reads.
 * Values are numbered across all graphs, so that a run can keep them in one array. */
#ifndef COTAN_ONNX_MODEL_H
#define COTAN_ONNX_MODEL_H

#include <cotan/cotan.h>
#include <cotan/onnx.h>
#include <onnx.pb-c.h>

enum { ONNX_OLDEST_OPSET = 7, ONNX_NEWEST_OPSET = 27 };

/* The standard's numbers for element types, and for the types of attributes. */
enum { ONNX_FLOAT = 1, ONNX_INT64 = 7, ONNX_DOUBLE = 11 };
enum { ATTRIBUTE_FLOAT = 1, ATTRIBUTE_INT = 2, ATTRIBUTE_TEXT = 3, ATTRIBUTE_INTS = 7 };

typedef struct onnx_graph onnx_graph;
typedef struct onnx_node onnx_node;
typedef struct onnx_op onnx_op;

typedef struct onnx_value {
    const char *name;
    size_t index;
    onnx_graph *graph;
    onnx_node *producer;        /* NULL for an input or an initializer. */
    const Onnx__Type *declared; /* NULL unless it is among its graph's inputs or outputs. */
    /* An initializer's message, or a Constant node's. A sparse one has only the second. */
    Onnx__Tensor *stored;
    Onnx__SparseTensor *sparse;
    /* Unless NULL, the earlier value with that message, from another call of a local function. */
    const struct onnx_value *repeats;
    /* A kept tensor or parameter, which a run takes in place of computing the value. */
    ct_value held;
    bool transposed;     /* The value is the transpose of the matrix in `held`. */
    const char *refusal; /* Why it cannot be held, such as "has the element type FLOAT8E5M2". */
    /* The node of its own graph after which a run can drop it. NULL for the graph's outputs. */
    const onnx_node *last_reader;
} onnx_value;

typedef struct onnx_attribute {
    const char *name;
    const Onnx__Attribute *proto; /* Inside a local function it may be the caller's. */
    onnx_graph *graph;            /* If it holds one. */
} onnx_attribute;

struct onnx_node {
    Onnx__Node *proto;
    const char *name;    /* Its own, or else that of its first output. */
    const onnx_op *op;   /* NULL if it is refused. */
    const char *refusal; /* Why, such as "is not implemented". */
    int64_t version;     /* Of its domain's opset. */
    size_t index;        /* In the model's list. */
    /* An optional input or output that is left out is NULL. The inputs are followed by the
     * captures: the values of outer graphs that its subgraphs read. */
    onnx_value **inputs, **outputs;
    size_t input_count, capture_count, output_count;
    onnx_attribute *attributes;
    size_t attribute_count;
};

static inline size_t read_count(const onnx_node *node) {
    return node->input_count + node->capture_count;
}

struct onnx_graph {
    Onnx__Graph *proto;
    onnx_node *owner; /* NULL for the main graph. */
    onnx_node **nodes;
    onnx_value **inputs, **outputs; /* An input that is an initializer too is not listed. */
    size_t node_count, input_count, output_count;
};

typedef struct onnx_model {
    ct_context *ct;
    const char *path;
    ct_onnx_options options;
    Onnx__Model *proto;
    /* Unless NULL, this is an edit of that model, and shares its weights and most messages. */
    struct onnx_model *base;
    uint64_t stamp; /* Of the file, as it was parsed. */
    bool had_external_data;
    ct_onnx_info info;
    onnx_graph *graph;
    onnx_node **nodes; /* Of all graphs. */
    onnx_value **values;
    size_t node_count, value_count;
    struct onnx_name *names; /* Of the main graph's values. */
    size_t name_count;
    ct_onnx_weight *weights; /* Their handles are their values' `held`. */
    size_t weight_count;
    ct_variable draws; /* How often a random operator has run. Kept. */
    struct onnx_block *blocks;
    size_t references;
} onnx_model;

/* model.c */

/* With one reference. NULL on failure. */
onnx_model *onnx_model_load(ct_context *ct, const char *path, const ct_onnx_options *options);
void onnx_model_release(onnx_model *m);

/* arena.c */

/* Zeroed memory from an arena, which starts as NULL and is freed whole. NULL on failure. */
void *onnx_arena_alloc(ct_context *ct, struct onnx_block **arena, size_t count, size_t size);
/* An array that only this has made, with room for one more than its `count` items. NULL on failure.
 */
void *onnx_arena_grow(ct_context *ct, struct onnx_block **arena, void *items, size_t count,
                      size_t size);
void onnx_arena_free(ct_context *ct, struct onnx_block *arena);
/* Zeroed memory, and formatted text, that live as long as the model. NULL on failure. */
void *onnx_alloc(onnx_model *m, size_t count, size_t size);
char *onnx_text(onnx_model *m, const char *format, ...) CT_PRINTF(2, 3);

/* link_names.c: a value of the main graph, or NULL. */
onnx_value *onnx_find(const onnx_model *m, const char *name);

/* The steps of loading, in order. Each fails with an error that starts with the path. */

/* parse.c: sets `proto`, which onnx_free_message takes. */
bool onnx_parse(onnx_model *m);
/* weights_part.c: puts Identity nodes before equal weights that the exporter had merged. */
bool onnx_part_merged(onnx_model *m);
/* link.c: sets the graphs, nodes and values. */
bool onnx_link(onnx_model *m);
/* stored.c: gives each stored value its `held` tensor, or its `refusal`. */
bool onnx_load_tensors(onnx_model *m);
/* weights.c: makes the trainable ones parameters, ties and unties them, and lists `weights`. */
bool onnx_find_weights(onnx_model *m);

/* parse.c */

/* A whole file as one message, from the context's allocator. NULL on failure. */
void *onnx_read_message(ct_context *ct, const char *path, const ProtobufCMessageDescriptor *type);
/* Takes NULL. */
void onnx_free_message(ct_context *ct, void *message);

/* tensor.c */

/* Cotan's type for one of ONNX's, after the model's choice of floats. CT_NO_DTYPE if it has none.
 */
ct_dtype onnx_dtype(const onnx_model *m, int64_t element_type);
/* Such as "FLOAT8E5M2". */
const char *onnx_type_name(int64_t element_type);
/* The message's elements, in the type that onnx_dtype gives. It may be called while tracing. */
ct_tensor onnx_decode(const onnx_model *m, const Onnx__Tensor *proto);

/* save.c */

/* The doc string of an untied weight's new initializer, which keeps it from being tied on loading.
 */
#define ONNX_UNTIED "untied by Cotan"

bool onnx_save(onnx_model *m, const char *path);

/* ports.c */

/* What a value's declared type says. `out` lives as long as the model. */
bool onnx_describe(onnx_model *m, const onnx_value *v, ct_onnx_port *out);

/* inputs.c */

/* The inputs that a function of the model reads, in the file's order. */
typedef struct onnx_inputs {
    onnx_model *model;
    onnx_value **values;
    ct_onnx_port *ports;
    size_t count;
} onnx_inputs;

/* Fills in `ports` from the rest. */
bool onnx_describe_inputs(onnx_inputs *inputs);
/* As cti_onnx_prepare. Every key of the result names a value that onnx_find knows; inputs that the
 * function does not read are left out. It may be called while tracing, and on its own result. */
ct_value onnx_prepare(const onnx_inputs *inputs, ct_value given);
/* axes.c: adds to the pending error, if there is one, that two inputs disagree on an axis. */
void onnx_blame_axes(const onnx_inputs *inputs, ct_value prepared);
/* example.c: as ct_onnx_example. */
ct_value onnx_example(const onnx_inputs *inputs, ct_value sizes);

#endif
