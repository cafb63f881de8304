/* Walks a file by the schema before protobuf-c sees it, and copies what that should see.
 *
 * protobuf-c recurses without a limit, never says what was wrong, stops at 2 GB, and needs the file
 * in memory beside its own copy. It also cuts a string at a zero, and loses fields when it merges
 * a message that is given twice. */
#include "onnx/file.h"
#include "onnx/wire.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

enum {
    DEEPEST = 100,       /* As in Google's protobuf. Each subgraph takes three levels. */
    LENGTH_BYTES = 5,    /* A length is written once it is known, padded to fill its place. */
    RAW_OFFSET = 100000, /* The schema's own fields of a Tensor. */
    RAW_LENGTH,
};

typedef struct walk {
    const input_file *file;
    bool leave_large;
    uint64_t at;
    uint64_t window_start, window_end;
    uint8_t window[4096];
    onnx_bytes out;
    size_t capacity;
} walk;

/* One field on the wire. Its contents run from the walk's place to `end`. */
typedef struct field {
    uint64_t start, end, number, type, integer;
    const ProtobufCFieldDescriptor *known; /* Or NULL. */
} field;

static bool damaged(const walk *w, const field *f, const char *cause) {
    return check_not_foreign(w->file, "an ONNX model") &&
           fail_on_file(w->file->ct, w->file->path, CT_ERROR_FILE,
                        "damaged, or not an ONNX model: the field at byte %" PRIu64 " %s", f->start,
                        cause);
}

/* A cut shows in the outermost message, since the others' lengths have been checked. */
static bool overruns(const walk *w, const field *f, int depth) {
    if (depth > 0 || (f->number && !f->known && f->start == 0))
        return damaged(w, f, "is longer than what holds it");
    return check_not_foreign(w->file, "an ONNX model") &&
           fail_on_file(w->file->ct, w->file->path, CT_ERROR_FILE,
                        "truncated: it has %" PRIu64 " bytes, but needs at least %" PRIu64,
                        w->file->size, f->end);
}

/* The caller sees to it that there is one. */
static uint8_t next_byte(walk *w) {
    if (w->at >= w->window_end) {
        uint64_t left = w->file->size - w->at;
        size_t size = left < sizeof w->window ? (size_t)left : sizeof w->window;
        w->window_start = w->at, w->window_end = w->at + size;
        input_read(w->file, w->at, w->window, size);
    }
    return w->window[w->at++ - w->window_start];
}

/* Room at the end of the copy, or NULL. */
static uint8_t *extend(walk *w, uint64_t size) {
    ct_context *ct = w->file->ct;
    if (size > INT_MAX - w->out.len)
        fail_on_file(ct, w->file->path, CT_ERROR_LIMIT,
                     "it has over 2 GB besides its tensors' raw_data; save it with external data");
    if (ct_failed(ct)) return NULL;
    if (w->out.len + size > w->capacity) {
        w->capacity = w->out.len * 2 + size;
        uint8_t *larger = ct_alloc(ct, w->capacity, 1);
        if (!larger) return NULL;
        memcpy(larger, w->out.data, w->out.len);
        ct_free(ct, w->out.data);
        w->out.data = larger;
    }
    w->out.len += size;
    return w->out.data + w->out.len - size;
}

static bool put(walk *w, const uint8_t *bytes, size_t size) {
    uint8_t *place = extend(w, size);
    return place && memcpy(place, bytes, size);
}

static bool put_varint(walk *w, uint64_t value) {
    uint8_t bytes[LONGEST_VARINT];
    return put(w, bytes, encode_varint(value, bytes));
}

static bool put_integer(walk *w, uint64_t number, uint64_t value) {
    return put_varint(w, number << TYPE_BITS | VARINT) && put_varint(w, value);
}

static bool read_varint(walk *w, field *f, uint64_t limit, int depth, uint64_t *value) {
    *value = 0;
    for (int i = 0; i < LONGEST_VARINT; i++) {
        f->end = w->at + 1;
        if (w->at == limit) return overruns(w, f, depth);
        uint8_t byte = next_byte(w);
        *value |= (uint64_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80) return true;
    }
    return damaged(w, f, "has a number with no end");
}

static bool fits_schema(const field *f) {
    if (!f->known) return true;
    if (f->known->id >= RAW_OFFSET) return false;
    return f->type == wire_type_of(f->known->type) ||
           (f->known->label == PROTOBUF_C_LABEL_REPEATED && f->type == DELIMITED);
}

static bool read_field(walk *w, const ProtobufCMessageDescriptor *type, uint64_t limit, int depth,
                       field *f) {
    *f = (field){.start = w->at};
    uint64_t key;
    if (!read_varint(w, f, limit, depth, &key)) return false;
    f->number = key >> TYPE_BITS, f->type = key % (1 << TYPE_BITS);
    bool has_integer = f->type == VARINT || f->type == DELIMITED;
    if (!f->number || key > UINT32_MAX ||
        !(has_integer || f->type == FIXED32 || f->type == FIXED64))
        return damaged(w, f, "has no valid tag");
    f->known = protobuf_c_message_descriptor_get_field(type, (unsigned)f->number);
    if (!fits_schema(f)) return damaged(w, f, "has the wrong type");
    if (has_integer && !read_varint(w, f, limit, depth, &f->integer)) return false;

    uint64_t size = f->type == DELIMITED ? f->integer
                    : f->type == FIXED64 ? 8
                    : has_integer        ? 0
                                         : 4;
    if (__builtin_add_overflow(w->at, size, &f->end)) return damaged(w, f, "has no valid length");
    return f->end <= limit || overruns(w, f, depth);
}

static bool copy_bytes(walk *w, uint64_t end) {
    uint64_t size = end - w->at;
    uint8_t *place = extend(w, size);
    if (!place) return false;
    if (end <= w->window_end)
        memcpy(place, w->window + (w->at - w->window_start), size);
    else if (!input_read(w->file, w->at, place, size))
        return false;
    w->at = end;
    return true;
}

static bool copy_string(walk *w, uint64_t end) {
    while (w->at < end) {
        uint8_t byte = next_byte(w), escaped[] = {ESCAPE, byte ? byte : ESCAPED_ZERO};
        if (!(byte && byte != ESCAPE ? put(w, &byte, 1) : put(w, escaped, sizeof escaped)))
            return false;
    }
    return true;
}

static bool copy_message(walk *w, const ProtobufCMessageDescriptor *type, uint64_t end, int depth);

static bool is_of_type(const field *f, ProtobufCType type) {
    return f->known && f->known->type == type;
}

/* A string or a message, whose length may change. */
static bool copy_resized(walk *w, const field *f, int depth) {
    size_t start = w->out.len + LENGTH_BYTES;
    if (!extend(w, LENGTH_BYTES)) return false;
    if (is_of_type(f, PROTOBUF_C_TYPE_STRING)
            ? !copy_string(w, f->end)
            : !copy_message(w, f->known->descriptor, f->end, depth + 1))
        return false;
    size_t length = w->out.len - start;
    for (size_t i = LENGTH_BYTES; i > 0; i--, length >>= 7)
        w->out.data[start - i] = (uint8_t)(i > 1 ? length | 0x80 : length);
    return true;
}

static bool copy_field(walk *w, const field *f, int depth) {
    if (f->type == VARINT) return put_integer(w, f->number, f->integer);
    /* raw_data is the schema's only field of bytes. */
    if (w->leave_large && is_of_type(f, PROTOBUF_C_TYPE_BYTES) && f->integer >= LARGE_TENSOR) {
        w->at = f->end;
        return put_integer(w, RAW_OFFSET, f->end - f->integer) &&
               put_integer(w, RAW_LENGTH, f->integer);
    }
    put_varint(w, f->number << TYPE_BITS | f->type);
    if (is_of_type(f, PROTOBUF_C_TYPE_STRING) || is_of_type(f, PROTOBUF_C_TYPE_MESSAGE))
        return copy_resized(w, f, depth);
    if (f->type == DELIMITED) put_varint(w, f->integer);
    return copy_bytes(w, f->end);
}

static bool copy_message(walk *w, const ProtobufCMessageDescriptor *type, uint64_t end, int depth) {
    if (depth > DEEPEST)
        return fail_on_file(w->file->ct, w->file->path, CT_ERROR_LIMIT,
                            "its messages nest more than %d deep", DEEPEST);
    uint64_t seen = 0;
    for (field f; w->at < end;) {
        if (!read_field(w, type, end, depth, &f)) return false;
        if ((is_of_type(&f, PROTOBUF_C_TYPE_MESSAGE) || is_of_type(&f, PROTOBUF_C_TYPE_BYTES)) &&
            f.known->label != PROTOBUF_C_LABEL_REPEATED) {
            uint64_t bit = (uint64_t)1 << (f.known - type->fields);
            if (seen & bit) return damaged(w, &f, "is given twice");
            seen |= bit;
        }
        if (!copy_field(w, &f, depth)) return false;
    }
    return true;
}

onnx_bytes onnx_outline(const input_file *file, const ProtobufCMessageDescriptor *type,
                        bool leave_large) {
    walk w = {file, leave_large, .capacity = sizeof w.window};
    w.out.data = ct_alloc(file->ct, w.capacity, 1);
    if (w.out.data && copy_message(&w, type, file->size, 0)) return w.out;
    ct_free(file->ct, w.out.data);
    return (onnx_bytes){0};
}
