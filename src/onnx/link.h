/* The parts of linking. */
#ifndef COTAN_ONNX_LINK_H
#define COTAN_ONNX_LINK_H

#include "data/errors.h"
#include "onnx/model.h"

#define malformed(m, ...) fail_on_file((m)->ct, (m)->path, CT_ERROR_FILE, __VA_ARGS__)

typedef struct onnx_name {
    const char *text;
    onnx_value *value; /* NULL for a function's input that the call leaves out. */
} onnx_name;

/* One call of a local function. */
typedef struct call_frame {
    const Onnx__Function *function;
    const Onnx__Node *call;
    const struct name_scope *caller;
} call_frame;

/* The names of a graph, or of a function's body. */
typedef struct name_scope {
    const struct name_scope *outer;
    const call_frame *frame; /* NULL outside functions. */
    onnx_name *names;
    size_t count;
} name_scope;

typedef struct pointers {
    void **items;
    size_t count;
} pointers;

typedef struct linker {
    onnx_model *model;
    pointers nodes, values;
    Onnx__Function **functions; /* Sorted by their names. */
    size_t entries;             /* Nodes, and their inputs, outputs and attributes. */
    int depth;
    onnx_graph *graph; /* The one being linked, and its nodes so far. */
    pointers graph_nodes;
} linker;

/* link_names.c. Each gives false or NULL on failure. */

/* Takes a NULL item as an earlier failure. */
bool link_push(onnx_model *m, pointers *list, void *item);
/* Counts entries, and checks the limits on them and on the depth. */
bool link_spend(linker *l, size_t entries);
/* The same for a name, which counts as an entry for each 256 bytes. */
bool link_spend_name(linker *l, const char *name);
/* Checks the length of a list that is searched from end to end, for each node. */
bool link_check_list(const linker *l, size_t count, const char *what);
/* Makes room for `extra` names, and the outputs of the nodes. */
bool open_names(linker *l, name_scope *s, Onnx__Node **nodes, size_t count, size_t extra);
onnx_value *declare_value(linker *l, name_scope *s, const char *text);
/* Declares the nodes' outputs, but for those among the first `given` names, which are sorted. Then
 * sorts all. */
bool declare_outputs(linker *l, name_scope *s, Onnx__Node **nodes, size_t count, size_t given);
/* A name that stands twice is an error. */
bool sort_names(linker *l, name_scope *s);
/* Among sorted names. NULL is no failure. */
const onnx_name *find_name(const onnx_name *names, size_t count, const char *text);
/* The empty name gives NULL. */
bool resolve_name(linker *l, const name_scope *s, const char *text, onnx_value **out);

/* link.c and link_calls.c */

bool link_nodes(linker *l, const name_scope *s, Onnx__Node **nodes, size_t count);
/* Sets `functions`. */
bool link_list_functions(linker *l);
/* The function that the node calls, or NULL. An operator that Cotan has comes first. */
const Onnx__Function *link_callee(const linker *l, const Onnx__Node *node);
bool link_call(linker *l, const call_frame *call);

/* choose.c */

/* The version of a domain that the function, which may be NULL, or else the model imports; or 0. */
int64_t onnx_opset(const onnx_model *m, const Onnx__Function *inside, const char *domain);
/* The operator that Cotan has under the node's names, or NULL. */
const onnx_op *onnx_own_op(const Onnx__Node *node);
/* Sets the node's version and its operator or refusal. A Constant's tensor becomes stored. */
bool onnx_choose_op(onnx_model *m, onnx_node *node, const Onnx__Function *inside);

/* order.c: puts each node after those that it reads, and sets the values' last readers. */
bool onnx_order_nodes(onnx_model *m, onnx_graph *g);

#endif
