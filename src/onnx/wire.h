/* Protobuf's format. A field is a tag, which joins its number and its wire type, and a value. */
#ifndef COTAN_ONNX_WIRE_H
#define COTAN_ONNX_WIRE_H

#include <protobuf-c/protobuf-c.h>

enum {
    VARINT = PROTOBUF_C_WIRE_TYPE_VARINT,
    FIXED64 = PROTOBUF_C_WIRE_TYPE_64BIT,
    FIXED32 = PROTOBUF_C_WIRE_TYPE_32BIT,
    DELIMITED = PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED,
    TYPE_BITS = 3,
    LONGEST_VARINT = 10,
};

/* protobuf-c ends a string at its first zero, but ONNX's may hold any bytes. So in a message, a
 * zero is ESCAPE and ESCAPED_ZERO, and ESCAPE is itself twice. UTF-8 has no such byte. */
enum { ESCAPE = 0xc0, ESCAPED_ZERO = 0x80 };

/* For the types that onnx.proto uses. */
static inline unsigned wire_type_of(ProtobufCType type) {
    switch (type) {
    case PROTOBUF_C_TYPE_FLOAT: return FIXED32;
    case PROTOBUF_C_TYPE_DOUBLE: return FIXED64;
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE: return DELIMITED;
    default: return VARINT;
    }
}

/* Returns how many bytes it took. */
static inline size_t encode_varint(uint64_t value, uint8_t out[LONGEST_VARINT]) {
    size_t size = 0;
    for (; value > 0x7f; value >>= 7) out[size++] = (uint8_t)(value | 0x80);
    out[size] = (uint8_t)value;
    return size + 1;
}

#endif
