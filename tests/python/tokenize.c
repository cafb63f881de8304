/* usage: tokenize TOKENIZER.json MAX_LENGTH <TEXTS
 *
 * Lets the Python tests call ct_load_tokenizer in a sanitized build. Two bytes that UTF-8 never has
 * end a row and part a pair. It prints two lines a row: the ids, and the type ids. */
#include <cotan/cotan.h>
#include <cotan/io.h>
#include <stdlib.h>
#include <string.h>

enum { END_OF_ROW = 0xff, END_OF_FIRST = 0xfe };

static ct_tensor text_of(ct_context *ct, const char *start, const char *end) {
    return ct_tensor_new(ct, CT_U8, CT_DIMS(end - start), start);
}

static ct_value row_of(ct_context *ct, const char *bytes, size_t size) {
    const char *middle = memchr(bytes, END_OF_FIRST, size), *end = bytes + size;
    if (!middle) return text_of(ct, bytes, end);
    return ct_pair(text_of(ct, bytes, middle), text_of(ct, middle + 1, end));
}

static void print_numbers(ct_context *ct, ct_tensor x) {
    size_t count = (size_t)ct_count(x);
    int64_t *numbers = ct_alloc(ct, count + 1, sizeof *numbers);
    if (ct_copy_to(x, numbers, count * sizeof *numbers))
        for (size_t i = 0; i < count; i++) printf(" %lld", (long long)numbers[i]);
    printf("\n");
    ct_free(ct, numbers);
}

int main(int argc, char **argv) {
    if (argc != 3) return 2;
    ct_context *ct = ct_context_new(NULL);
    ct_function tokenize = ct_load_tokenizer(ct, argv[1], strtoll(argv[2], NULL, 10));
    char *row = NULL;
    size_t capacity = 0;
    for (ssize_t size;
         !ct_failed(ct) && (size = getdelim(&row, &capacity, END_OF_ROW, stdin)) > 0;) {
        ct_scope scope = ct_scope_open(ct);
        ct_value result = ct_call1(tokenize, row_of(ct, row, (size_t)size - 1));
        print_numbers(ct, ct_at(result, 0));
        print_numbers(ct, ct_at(result, 1));
        ct_scope_close(scope);
    }
    free(row);
    int status = ct_failed(ct);
    fputs(ct_error_message(ct), stderr);
    ct_context_free(ct);
    return status;
}
