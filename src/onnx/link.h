/* The parts of linking. */
#ifndef COTAN_ONNX_LINK_H
#define COTAN_ONNX_LINK_H

#include "data/errors.h"
#include "onnx/model.h"

#define malformed(m, ...) fail_on_file((m)->ct, (m)->path, CT_ERROR_FILE, __VA_ARGS__)

/* choose.c */

/* The version of a domain that the function, which may be NULL, or else the model imports; or 0. */
int64_t onnx_opset(const onnx_model *m, const Onnx__Function *inside, const char *domain);
/* The function that the node calls, or NULL. An operator that Cotan has comes first. */
const Onnx__Function *onnx_local_function(const onnx_model *m, const Onnx__Node *node);
/* Sets the node's version and its operator or refusal. A Constant's tensor becomes stored. */
bool onnx_choose_op(onnx_model *m, onnx_node *node, const Onnx__Function *inside);

/* order.c: puts each node after those that it reads, and sets the values' last readers. */
bool onnx_order_nodes(onnx_model *m, onnx_graph *g);

#endif
