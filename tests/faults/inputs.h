/* Small files of other people's formats, written into the test's folder. */
#ifndef COTAN_TESTS_FAULTS_INPUTS_H
#define COTAN_TESTS_FAULTS_INPUTS_H

#include "onnx/messages.h"

#include <png.h>
#include <zlib.h>

#define IN(name) in_folder(name).path

/* With ' for ". */
static inline void write_text(const char *name, const char *text) {
    contents c = {.size = strlen(text)};
    memcpy(c.bytes, text, c.size);
    for (char *quote = c.bytes; (quote = strchr(quote, '\''));) *quote = '"';
    write_bytes_to(IN(name), c.bytes, c.size);
}

static inline void write_gzipped(const char *name, const char *bytes, unsigned size) {
    gzFile file = gzopen(IN(name), "wb");
    assert_int_equal(gzwrite(file, bytes, size), size);
    assert_int_equal(gzclose(file), Z_OK);
}

/* Of 3 by 3 pixels. */
static inline void write_png(const char *name, uint64_t seed) {
    uint8_t pixels[3 * 3 * 3];
    for (size_t i = 0; i < sizeof pixels; i++) pixels[i] = (uint8_t)random_below(&seed, 256);
    png_image png = {.version = PNG_IMAGE_VERSION, 3, 3, PNG_FORMAT_RGB};
    assert_true(png_image_write_to_file(&png, IN(name), 0, pixels, 0, NULL));
}

/* It splits at spaces, and knows the words a, b and c. */
static inline void write_tokenizer(void) {
    write_text("tokenizer.json",
               "{'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': ' +'},"
               "  'behavior': 'Removed'}, 'model': {'type': 'WordPiece', 'unk_token': '?',"
               "  'max_input_chars_per_word': 9, 'vocab': {'?': 0, 'a': 1, 'b': 2, 'c': 3}}}");
}

/* y = x w, where the 256 floats of w are external data. */
static inline void write_model_with_data(void) {
    write_data("data");
    write_fields(MODEL(NODE("Mul", "1'x' 1'w'", "y", "") "5{1:256 2:1 8'w'" EXTERNAL(
        "data") "} 11{" FLOATS("x", 256) "} 12{1'y'}"));
}

#endif
