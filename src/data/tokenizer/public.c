#include "data/json_file.h"
#include "data/tokenizer.h"

#include <cotan/cotan.h>
#include <cotan/io.h>

typedef struct loaded_tokenizer {
    ct_context *ct;
    tokenizer *tokenizer;
    size_t max_length;
} loaded_tokenizer;

/* A copy for the caller to free, even on failure. */
static char *copy_text(ct_context *ct, ct_tensor x, size_t *length) {
    if (ct_kind_of(x) != CT_KIND_TENSOR || ct_dtype_of(x) != CT_U8 || ct_shape(x).count != 1) {
        ct_fail(ct, CT_ERROR_ARGUMENT,
                "tokenizer: it takes a u8 vector of UTF-8, or a pair of them");
        return NULL;
    }
    *length = (size_t)ct_count(x);
    char *bytes = ct_alloc(ct, *length + 1, 1);
    if (bytes) ct_copy_to(x, bytes, *length);
    return bytes;
}

static ct_tensor widened(ct_context *ct, ct_dtype dtype, const void *data, size_t count) {
    return ct_cast(ct_tensor_new(ct, dtype, CT_DIMS((int64_t)count), data), CT_I64);
}

static ct_value tokenize(const ct_value *args, void *user) {
    const loaded_tokenizer *l = user;
    ct_context *ct = l->ct;
    bool is_pair = ct_kind_of(args[0]) == CT_KIND_TUPLE && ct_length(args[0]) == 2;
    size_t lengths[2] = {0};
    char *first = copy_text(ct, is_pair ? ct_at(args[0], 0) : args[0], &lengths[0]);
    char *second = is_pair ? copy_text(ct, ct_at(args[0], 1), &lengths[1]) : NULL;
    encoding e = {0};
    tokenizer_encode(l->tokenizer, (text_span){first, lengths[0]}, (text_span){second, lengths[1]},
                     l->max_length, &e);
    ct_free(ct, first);
    ct_free(ct, second);
    return ct_pair(widened(ct, CT_I32, e.ids, e.length), widened(ct, CT_U8, e.types, e.length));
}

static void destroy(void *user) { tokenizer_free(((loaded_tokenizer *)user)->tokenizer); }

ct_function ct_load_tokenizer(ct_context *ct, const char *path, int64_t max_length) {
    if (!path) return ct_fail(ct, CT_ERROR_ARGUMENT, "load_tokenizer: the path is NULL");
    if (max_length < 0)
        return ct_fail(ct, CT_ERROR_ARGUMENT, "load_tokenizer: the length %lld is negative",
                       (long long)max_length);
    json_t *json = read_json_file(ct, path);
    loaded_tokenizer l = {ct, tokenizer_new(ct, json, path),
                          max_length ? (size_t)max_length : SIZE_MAX};
    json_decref(json);

    ct_function_options options = CT_FUNCTION_DEFAULTS;
    options.name = "tokenizer";
    options.user_size = sizeof l;
    options.destroy = destroy;
    return ct_function_new(ct, 1, tokenize, &l, &options);
}
