/* Writes messages in protobuf's format.
 *
 * protobuf-c's own writer would need every weight in the messages at once, and knows nothing of the
 * escapes in strings. This one also puts the fields that Cotan does not read in their places, so
 * that a file from Google's protobuf comes back byte for byte. */
#include "onnx/wire.h"
#include "onnx/write.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct packer {
    const atomic_file *file; /* While NULL, bytes are only counted. */
    uint64_t size;           /* Of those that were only counted. */
    onnx_swap *swaps;        /* By the addresses of their messages. */
    size_t swap_count, buffered;
    uint8_t buffer[1 << 14];
} packer;

ct_tensor onnx_present(const onnx_value *v) {
    return v->transposed ? ct_swap_axes(v->held, 0, 1) : v->held;
}

void onnx_pour(const onnx_swap *swap, void (*take)(void *user, const void *data, size_t size),
               void *user) {
    if (!swap->value) {
        take(user, swap->message->raw_data.data, swap->length);
        return;
    }
    ct_context *ct = swap->value->held.context;
    ct_scope scope = ct_scope_open(ct);
    onnx_bytes elements =
        onnx_encode(onnx_present(swap->value), onnx_exact_dtype(swap->message->data_type));
    ct_scope_close(scope);
    if (elements.data) take(user, elements.data, elements.len);
    ct_free(ct, elements.data);
}

static void flush(packer *p) {
    atomic_write(p->file, p->buffer, p->buffered);
    p->buffered = 0;
}

static void put(void *user, const void *data, size_t size) {
    packer *p = user;
    if (!p->file) p->size += size;
    if (!p->file || !size) return;
    if (size > sizeof p->buffer - p->buffered) flush(p);
    if (size > sizeof p->buffer) {
        atomic_write(p->file, data, size);
    } else {
        memcpy(p->buffer + p->buffered, data, size);
        p->buffered += size;
    }
}

static void put_varint(packer *p, uint64_t value) {
    uint8_t bytes[LONGEST_VARINT];
    put(p, bytes, encode_varint(value, bytes));
}

static void put_string(packer *p, const char *text) {
    for (const uint8_t *at = (const uint8_t *)text; *at; at++) {
        bool is_escaped = *at == ESCAPE && (at[1] == ESCAPE || at[1] == ESCAPED_ZERO);
        at += is_escaped;
        put(p, is_escaped && *at == ESCAPED_ZERO ? (const uint8_t *)"" : at, 1);
    }
}

static void put_message(packer *p, const ProtobufCMessage *message);

/* Without their tags or lengths. */
static void put_items(packer *p, ProtobufCType type, onnx_items items, size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        switch (type) {
        case PROTOBUF_C_TYPE_FLOAT: put(p, (const float *)items.first + i, sizeof(float)); break;
        case PROTOBUF_C_TYPE_DOUBLE: put(p, (const double *)items.first + i, sizeof(double)); break;
        case PROTOBUF_C_TYPE_INT32:
            put_varint(p, (uint64_t)((const int32_t *)items.first)[i]);
            break;
        case PROTOBUF_C_TYPE_STRING: put_string(p, ((char *const *)items.first)[i]); break;
        case PROTOBUF_C_TYPE_MESSAGE:
            put_message(p, ((ProtobufCMessage *const *)items.first)[i]);
            break;
        default: put_varint(p, ((const uint64_t *)items.first)[i]);
        }
    }
}

static void put_delimited(packer *p, ProtobufCType type, onnx_items items, size_t first,
                          size_t end) {
    const atomic_file *file = p->file;
    uint64_t start = p->size;
    p->file = NULL;
    put_items(p, type, items, first, end);
    p->file = file;
    put_varint(p, p->size - start);
    if (file) put_items(p, type, items, first, end);
}

static void put_field(packer *p, const ProtobufCFieldDescriptor *field, onnx_items items) {
    bool is_packed = field->flags & PROTOBUF_C_FIELD_FLAG_PACKED;
    unsigned wire = is_packed ? DELIMITED : wire_type_of(field->type);
    size_t step = is_packed ? items.count : 1;
    for (size_t i = 0; i < items.count; i += step) {
        put_varint(p, field->id << TYPE_BITS | wire);
        (wire == DELIMITED ? put_delimited : put_items)(p, field->type, items, i, i + step);
    }
}

/* The schema's only field of bytes. */
static void put_raw_data(packer *p, const ProtobufCFieldDescriptor *field, onnx_bytes raw,
                         const onnx_swap *swap) {
    put_varint(p, field->id << TYPE_BITS | DELIMITED);
    put_varint(p, raw.len);
    if (swap && p->file)
        onnx_pour(swap, put, p);
    else
        put(p, raw.data, raw.len);
}

/* Those from `next` on whose numbers are under `limit`. Returns where it stopped. */
static unsigned put_unknown(packer *p, const ProtobufCMessage *message, unsigned next,
                            uint32_t limit) {
    for (; next < message->n_unknown_fields && message->unknown_fields[next].tag < limit; next++) {
        const ProtobufCMessageUnknownField *field = &message->unknown_fields[next];
        put_varint(p, field->tag << TYPE_BITS | field->wire_type);
        put(p, field->data, field->len);
    }
    return next;
}

static void put_fields(packer *p, const ProtobufCMessage *message, const onnx_swap *swap) {
    const ProtobufCMessageDescriptor *type = message->descriptor;
    unsigned unknown = 0;
    for (const ProtobufCFieldDescriptor *f = type->fields; f < type->fields + type->n_fields; f++) {
        unknown = put_unknown(p, message, unknown, f->id);
        onnx_items items = onnx_items_of(message, f);
        if (f->type != PROTOBUF_C_TYPE_BYTES)
            put_field(p, f, items);
        else if (items.count)
            put_raw_data(p, f, *(const onnx_bytes *)items.first, swap);
    }
    put_unknown(p, message, unknown, UINT32_MAX);
}

static void put_swapped(packer *p, const onnx_swap *swap) {
    char offset[24], length[24];
    snprintf(offset, sizeof offset, "%" PRIu64, swap->offset);
    snprintf(length, sizeof length, "%" PRIu64, swap->length);
    const ProtobufCMessage entry = PROTOBUF_C_MESSAGE_INIT(&onnx__entry__descriptor);
    Onnx__Entry *entries[] = {&(Onnx__Entry){entry, "location", (char *)swap->location},
                              &(Onnx__Entry){entry, "offset", offset},
                              &(Onnx__Entry){entry, "length", length}};
    Onnx__Tensor t = onnx_with_elements(swap->message, (onnx_bytes){swap->length, NULL});
    t.has_raw_data = !swap->location;
    if (swap->location) {
        t.external_data = entries, t.n_external_data = sizeof entries / sizeof(Onnx__Entry *);
        t.has_data_location = true, t.data_location = LOCATION_EXTERNAL;
    }
    put_fields(p, &t.base, swap);
}

static int by_message(const void *first, const void *second) {
    uintptr_t a = (uintptr_t)((const onnx_swap *)first)->message;
    uintptr_t b = (uintptr_t)((const onnx_swap *)second)->message;
    return (a > b) - (a < b);
}

static void put_message(packer *p, const ProtobufCMessage *message) {
    onnx_swap key = {.message = (const Onnx__Tensor *)message};
    const onnx_swap *swap = bsearch(&key, p->swaps, p->swap_count, sizeof key, by_message);
    if (swap)
        put_swapped(p, swap);
    else
        put_fields(p, message, NULL);
}

static uint64_t pack(const onnx_draft *d, const atomic_file *file) {
    ct_context *ct = d->model->ct;
    packer p = {file, .swaps = ct_alloc(ct, d->swap_count, sizeof *p.swaps), d->swap_count};
    if (!p.swaps) return 0;
    memcpy(p.swaps, d->swaps, p.swap_count * sizeof *p.swaps);
    qsort(p.swaps, p.swap_count, sizeof *p.swaps, by_message);
    put_message(&p, &d->proto.base);
    if (file) flush(&p);
    ct_free(ct, p.swaps);
    return p.size;
}

uint64_t onnx_packed_size(const onnx_draft *d) { return pack(d, NULL); }

void onnx_pack(const onnx_draft *d, const atomic_file *file) { pack(d, file); }
