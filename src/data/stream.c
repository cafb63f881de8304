/* This drives inflate itself, because zlib's gzread takes its memory from malloc and passes over
 * whatever follows the compressed data in silence. */
#include "stream.h"

#include "unpacking.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { GZIP_FIRST = 0x1f, GZIP_SECOND = 0x8b, GZIP_ONLY = 16 + MAX_WBITS };

struct stream {
    ct_context *ct;
    const char *path;
    int file;
    bool gzipped;
    /* A gzip file is a series of members, and may end only between two. */
    bool between_members;
    uint64_t file_size;    /* Of a gzipped one, and 0 for a pipe. */
    uint64_t taken, given; /* Bytes of the file, and of what it holds. */
    /* Its next_in and avail_in are the unread part of `input`, for a plain file too. */
    z_stream z;
    unsigned char input[1 << 16];
};

/* Whether there are unread bytes. When there are none, it fills `input` as far as the file goes. */
static bool has_input(stream *s) {
    if (s->z.avail_in > 0) return true;
    s->z.next_in = s->input;
    while (s->z.avail_in < sizeof s->input) {
        ssize_t got = read(s->file, s->input + s->z.avail_in, sizeof s->input - s->z.avail_in);
        if (got == 0) break;
        if (got > 0) {
            s->z.avail_in += (uInt)got;
            s->taken += (uint64_t)got;
        } else if (errno != EINTR) {
            fail_from_errno(s->ct, s->path, "read");
            return false;
        }
    }
    return s->z.avail_in > 0;
}

static void *zlib_allocate(void *ct, uInt count, uInt size) { return ct_alloc(ct, count, size); }
static void zlib_release(void *ct, void *block) { ct_free(ct, block); }

static void detect_gzip(stream *s) {
    if (!has_input(s) || s->input[0] != GZIP_FIRST || s->input[1] != GZIP_SECOND) return;
    struct stat status;
    if (fstat(s->file, &status) == 0 && S_ISREG(status.st_mode))
        s->file_size = (uint64_t)status.st_size;
    s->z.zalloc = zlib_allocate;
    s->z.zfree = zlib_release;
    s->z.opaque = s->ct;
    s->gzipped = inflateInit2(&s->z, GZIP_ONLY) == Z_OK;
    if (!s->gzipped) ct_fail(s->ct, CT_ERROR_INTERNAL, "%s: zlib does not start", s->path);
}

stream *stream_open(ct_context *ct, const char *path) {
    stream *s = ct_alloc(ct, 1, sizeof(stream));
    if (!s) return NULL;
    s->ct = ct;
    s->path = path;
    s->file = open(path, O_RDONLY | O_CLOEXEC);
    if (s->file < 0)
        fail_from_errno(s->ct, s->path, "open");
    else
        detect_gzip(s);
    if (!ct_failed(ct)) return s;
    stream_close(s);
    return NULL;
}

void stream_close(stream *s) {
    if (s->gzipped) inflateEnd(&s->z);
    if (s->file >= 0) close(s->file);
    ct_free(s->ct, s);
}

/* These two move some bytes from z.next_in to z.next_out, and return false if no more will come. */

static bool copy_some(stream *s) {
    if (!has_input(s)) return false;
    z_stream *z = &s->z;
    uInt size = z->avail_in < z->avail_out ? z->avail_in : z->avail_out;
    memcpy(z->next_out, z->next_in, size);
    z->next_in += size, z->avail_in -= size;
    z->next_out += size, z->avail_out -= size;
    return true;
}

static bool inflate_some(stream *s) {
    bool more = has_input(s);
    if (s->between_members) {
        if (!more) return false;
        if (*s->z.next_in != GZIP_FIRST) {
            ct_fail(s->ct, CT_ERROR_FILE, "%s: trailing bytes after the gzip data", s->path);
            return false;
        }
        inflateReset(&s->z);
    }
    int status = inflate(&s->z, Z_NO_FLUSH);
    s->between_members = status == Z_STREAM_END;
    if (status == Z_BUF_ERROR)
        ct_fail(s->ct, CT_ERROR_FILE, "%s: truncated: the gzip data stops before its end", s->path);
    else if (status != Z_OK && status != Z_STREAM_END)
        ct_fail(s->ct, CT_ERROR_FILE, "%s: the gzip data is damaged: %s", s->path,
                s->z.msg ? s->z.msg : zError(status));
    return !ct_failed(s->ct);
}

static bool may_give(const stream *s, uint64_t total) {
    return check_unpacking(s->ct, s->path, s->file_size ? s->file_size : s->taken, total,
                           "unpack it first");
}

bool stream_expect(const stream *s, uint64_t size) { return !s->file_size || may_give(s, size); }

size_t stream_read(stream *s, void *buffer, size_t size) {
    size_t done = 0;
    for (bool more = !ct_failed(s->ct); more && done < size;) {
        uInt room = size - done < UINT_MAX ? (uInt)(size - done) : UINT_MAX;
        s->z.next_out = (unsigned char *)buffer + done;
        s->z.avail_out = room;
        more = s->gzipped ? inflate_some(s) : copy_some(s);
        done += room - s->z.avail_out;
    }
    s->given += done;
    return may_give(s, s->given) ? done : 0;
}

size_t stream_peek(ct_context *ct, const char *path, void *buffer, size_t size) {
    stream *s = ct_failed(ct) ? NULL : stream_open(ct, path);
    if (!s) return 0;
    size_t got = stream_read(s, buffer, size);
    stream_close(s);
    return got;
}
