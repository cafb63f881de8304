#include "lines.h"

#include "buffer.h"
#include "errors.h"
#include "input_file.h"
#include "stream.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

enum { CHUNK = 1 << 16, MOST_KEPT = 256 << 20 };

struct lines {
    ct_context *ct;
    const char *path;
    stream *stream;
    bool ended, keeping, is_utf16;
    iconv_t from_utf16;
    buffer text;
    size_t raw_size;
    char raw[CHUNK]; /* Read, and not yet decoded. */
};

static void read_raw(lines *l) {
    l->raw_size += stream_read(l->stream, l->raw + l->raw_size, CHUNK - l->raw_size);
    l->ended = l->raw_size < CHUNK;
}

static void drop_raw(lines *l, size_t size) {
    l->raw_size -= size;
    memmove(l->raw, l->raw + size, l->raw_size);
}

/* Returns how many raw bytes it took. Half a character waits for the next chunk. */
static size_t decode_utf16(lines *l) {
    char *in = l->raw, *out = (char *)l->text.data + l->text.size;
    size_t left = l->raw_size, room = l->text.capacity - l->text.size;
    while (iconv(l->from_utf16, &in, &left, &out, &room) == (size_t)-1 &&
           (errno == EILSEQ || l->ended)) {
        size_t unit = left < 2 ? left : 2;
        in += unit, left -= unit;
        *out++ = '\xff', room--;
    }
    l->text.size = l->text.capacity - room;
    return l->raw_size - left;
}

static bool decode(lines *l) {
    if (!buffer_reserve(l->ct, &l->text, 2 * l->raw_size)) return false;
    if (!l->is_utf16) buffer_append(l->ct, &l->text, l->raw, l->raw_size);
    drop_raw(l, l->is_utf16 ? decode_utf16(l) : l->raw_size);
    return !ct_failed(l->ct);
}

static bool take_mark(lines *l, const char *mark) {
    size_t size = strlen(mark);
    if (l->raw_size < size || memcmp(l->raw, mark, size) != 0) return false;
    drop_raw(l, size);
    return true;
}

static bool choose_encoding(lines *l) {
    take_mark(l, BYTE_ORDER_MARK);
    bool little = take_mark(l, "\xff\xfe");
    if (!little && !take_mark(l, "\xfe\xff")) return true;
    l->from_utf16 = iconv_open("UTF-8", little ? "UTF-16LE" : "UTF-16BE");
    l->is_utf16 = (intptr_t)l->from_utf16 != -1;
    return l->is_utf16 || fail_from_errno(l->ct, l->path, "convert it from UTF-16");
}

lines *lines_open(ct_context *ct, const char *path) {
    lines *l = ct_alloc(ct, 1, sizeof *l);
    if (!l) return NULL;
    l->ct = ct;
    l->path = path;
    l->keeping = true;
    l->stream = stream_open(ct, path);
    if (l->stream) read_raw(l);
    if (l->stream && choose_encoding(l) && decode(l)) return l;
    lines_close(l);
    return NULL;
}

void lines_close(lines *l) {
    if (!l) return;
    if (l->is_utf16) iconv_close(l->from_utf16);
    if (l->stream) stream_close(l->stream);
    ct_free(l->ct, l->text.data);
    ct_free(l->ct, l);
}

void lines_stop_keeping(lines *l) { l->keeping = false; }

static bool read_more(lines *l, text_line *line) {
    if (l->text.size - line->next > LONGEST_LINE) {
        ct_fail(l->ct, CT_ERROR_LIMIT, "%s:%lld: the line is longer than %d MiB", l->path,
                (long long)line->number + 1, LONGEST_LINE >> 20);
        return false;
    }
    if (l->keeping && l->text.size > MOST_KEPT)
        return fail_on_file(l->ct, l->path, CT_ERROR_LIMIT,
                            "its first rows, with the blank lines among them, take over %d MiB",
                            MOST_KEPT >> 20);
    if (!l->keeping && line->next) {
        l->text.size -= line->next;
        memmove(l->text.data, (char *)l->text.data + line->next, l->text.size);
        line->next = 0;
    }
    read_raw(l);
    return decode(l);
}

bool lines_next(lines *l, text_line *line) {
    for (size_t length = 0; !ct_failed(l->ct);) {
        const char *start = (char *)l->text.data + line->next;
        size_t left = l->text.size - line->next;
        while (length < left && start[length] != '\n' && start[length] != '\r') length++;
        /* A CR may be the first half of the line's end. */
        if (length + 2 > left && !l->ended) {
            read_more(l, line);
            continue;
        }
        if (!left) break;
        bool crlf = length + 2 <= left && memcmp(start + length, "\r\n", 2) == 0;
        size_t next = line->next + length + (length < left) + crlf;
        *line = (text_line){start, length, line->number + 1, next};
        return true;
    }
    return false;
}
