/* Turns a file into messages, whose every part comes from ct_alloc. */
#include "onnx/file.h"

/* Files name their opsets since this version of the format. */
enum { IR_WITH_OPSETS = 3 };

static void *allocate(void *ct, size_t size) { return ct_alloc(ct, size, 1); }
static void release(void *ct, void *block) { ct_free(ct, block); }

static void *unpack(const input_file *file, const ProtobufCMessageDescriptor *type,
                    bool leave_large) {
    onnx_bytes outline = onnx_outline(file, type, leave_large);
    if (!outline.data) return NULL;
    ProtobufCAllocator allocator = {allocate, release, file->ct};
    void *message = protobuf_c_message_unpack(type, &allocator, outline.len, outline.data);
    ct_free(file->ct, outline.data);
    if (!message)
        fail_on_file(file->ct, file->path, CT_ERROR_FILE,
                     "damaged: a list of numbers in it is malformed");
    return message;
}

void *onnx_read_message(ct_context *ct, const char *path, const ProtobufCMessageDescriptor *type) {
    input_file file = input_open(ct, path);
    void *message = unpack(&file, type, false);
    input_close(&file);
    return message;
}

void onnx_free_message(ct_context *ct, void *message) {
    if (message)
        protobuf_c_message_free_unpacked(message, &(ProtobufCAllocator){allocate, release, ct});
}

/* A file that was cut between two fields is still a valid message. */
static bool check_whole(const input_file *file, const Onnx__Model *model) {
    bool lacks_opset = !model->n_opset_import && model->ir_version >= IR_WITH_OPSETS;
    if (model->graph && !lacks_opset) return true;
    return check_not_foreign(file, "an ONNX model") &&
           fail_on_file(file->ct, file->path, CT_ERROR_FILE,
                        "truncated, or not an ONNX model: it has no %s",
                        model->graph ? "opset" : "graph");
}

bool onnx_parse(onnx_model *m) {
    input_file file = input_open(m->ct, m->path);
    m->stamp = file.stamp;
    m->proto = unpack(&file, &onnx__model__descriptor, true);
    bool ok = m->proto && check_whole(&file, m->proto);
    input_close(&file);
    return ok;
}

bool onnx_visit_tensors(ProtobufCMessage *message, bool (*visit)(Onnx__Tensor *t, void *user),
                        void *user) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    if (type == &onnx__tensor__descriptor) return visit((Onnx__Tensor *)message, user);
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        if (f->type != PROTOBUF_C_TYPE_MESSAGE) continue;
        onnx_items items = onnx_items_of(message, f);
        for (size_t i = 0; i < items.count; i++)
            if (!onnx_visit_tensors(((ProtobufCMessage *const *)items.first)[i], visit, user))
                return false;
    }
    return true;
}

onnx_items onnx_items_of(const ProtobufCMessage *message, const ProtobufCFieldDescriptor *field) {
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return (onnx_items){*(const void *const *)member, *(const size_t *)quantifier};
    if (field->quantifier_offset)
        return (onnx_items){member, *(const protobuf_c_boolean *)quantifier != 0};
    const void *pointer = *(const void *const *)member;
    return (onnx_items){member, pointer && pointer != field->default_value};
}
