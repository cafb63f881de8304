/* Laying arrays side by side. */

/* Each of the rows of `from` goes `start` bytes into a row of `to`, which has `pitch` bytes. */
static void place_rows(void *to, size_t pitch, size_t start, const void *from, size_t bytes,
                       size_t rows) {
    for (size_t i = 0; i < rows; i++)
        memcpy((char *)to + i * pitch + start, (const char *)from + i * bytes, bytes);
}

typedef void adder(void *to, const void *from, size_t bytes);

static void add_to_rows(void *to, size_t pitch, size_t start, const void *from, size_t bytes,
                        size_t rows, adder *add) {
    for (size_t i = 0; i < rows; i++)
        add((char *)to + i * pitch + start, (const char *)from + i * bytes, bytes);
}

/* Where the element with a row-major number is, in a strided array. */
static long offset_of(long position, int rank, const long *sizes, const long *strides) {
    long offset = 0;
    for (int i = rank - 1; i >= 0; position /= sizes[i--])
        offset += position % sizes[i] * strides[i];
    return offset;
}
