/* Tells the user what they gave in place of the file that was wanted. */
#include "errors.h"
#include "input_file.h"

#include <string.h>

#define GZIP_MAGIC "\x1f\x8b"

static const struct signature {
    size_t offset;
    const char *bytes;
    size_t length;
    const char *what, *more;
} signatures[] = {
    {MAGIC(0, LFS_POINTER), "a Git LFS pointer", "; fetch the file itself with `git lfs pull`"},
    {MAGIC(0, "PK\3\4"), "a zip archive", ", as PyTorch's checkpoints and .npz files are"},
    {MAGIC(0, "\x80\2"), "a Python pickle", ", as PyTorch's older checkpoints are"},
    {MAGIC(0, "\x80\4\x95"), "a Python pickle", ""},
    {MAGIC(0, GZIP_MAGIC), "gzipped", "; unpack it first"},
    {MAGIC(0, "\3757zXZ"), "packed with xz", "; unpack it first"},
    {MAGIC(257, "ustar"), "a tar archive", "; unpack it first"},
    {MAGIC(0, "\x93NUMPY"), "a NumPy array", ", in the .npy format"},
    {MAGIC(0, "PAR1\x15"), "a Parquet file", "; convert it to CSV or JSON Lines"},
    {MAGIC(0, "ARROW1\0"), "an Arrow or Feather file", "; convert it to CSV or JSON Lines"},
    {MAGIC(0, "SQLite format 3\0"), "an SQLite database", "; export the table as CSV"},
    {MAGIC(0, "\xd0\xcf\x11\xe0"), "an Excel or other Office file", "; save it as CSV"},
    {MAGIC(0, "\x28\xb5\x2f\xfd"), "packed with zstd", "; unpack it first"},
    {MAGIC(0, "BZh91AY"), "packed with bzip2", "; unpack it first"},
    {MAGIC(0, "\x80\5\x95"), "a Python pickle", ""},
    {MAGIC(0, "GGUF"), "a GGUF file", ""},
    {MAGIC(0, "\x89HDF"), "an HDF5 file", ""},
    {MAGIC(4, "\0\0\0\0{"), "a safetensors file", ", which holds only weights"},
    {MAGIC(4, "ORTM"), "in ONNX Runtime's own .ort format",
     "; use the .onnx file that it was made from"},
    {MAGIC(4, "TFL3"), "a TensorFlow Lite model", ""},
};

static bool is_text(const unsigned char *start, size_t size) {
    for (size_t i = 0; i < size; i++)
        if (start[i] < ' ' && start[i] != '\t' && start[i] != '\n' && start[i] != '\r')
            return false;
    /* A shorter one is as likely the start of anything. */
    return size >= 8;
}

static bool refuse(const input_file *f, const char *wanted, const char *what, const char *more) {
    /* A damaged file of the wanted format is not foreign. */
    return strcmp(what, wanted) == 0 ||
           fail_on_file(f->ct, f->path, CT_ERROR_FILE, "not %s: it seems to be %s%s", wanted, what,
                        more);
}

static bool check(const input_file *f, const char *wanted, bool takes_text) {
    char start[512] = "";
    size_t size = f->size < sizeof start ? (size_t)f->size : sizeof start - 1;
    if (!input_read(f, 0, start, size)) return false;
    if (!size) return fail_on_file(f->ct, f->path, CT_ERROR_FILE, "the file is empty");
    if (takes_text && memcmp(start, GZIP_MAGIC, strlen(GZIP_MAGIC)) == 0) return true;

    for (size_t i = 0; i < sizeof signatures / sizeof *signatures; i++) {
        const struct signature *s = &signatures[i];
        if (s->offset + s->length <= size && memcmp(start + s->offset, s->bytes, s->length) == 0)
            return refuse(f, wanted, s->what, s->more);
    }
    if (!is_text((const unsigned char *)start, size)) return true;
    const char *first = start + strspn(start, " \t\r\n");
    if (first[0] == '<' && first[1] && strchr("!?hH", first[1]))
        return refuse(f, wanted, "a web page", ", perhaps from a download that failed");
    return takes_text || refuse(f, wanted, "text", "");
}

bool check_not_foreign(const input_file *f, const char *wanted) { return check(f, wanted, false); }

bool check_may_be_text(const input_file *f, const char *wanted) { return check(f, wanted, true); }
