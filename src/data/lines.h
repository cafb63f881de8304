/* Reads a text file a line at a time, as UTF-8. It may be gzipped, and a byte-order mark may say
 * that it is UTF-16. A line ends with LF, CRLF or CR. The bytes are not checked, and what is not
 * valid UTF-16 comes out as what is not valid UTF-8. */
#ifndef COTAN_DATA_LINES_H
#define COTAN_DATA_LINES_H

#include <cotan/types.h>

enum { LONGEST_LINE = 64 << 20 };

typedef struct lines lines;

/* A zeroed one stands before the first. */
typedef struct text_line {
    const char *bytes; /* Without the line's end. They live until the next call. */
    size_t length;
    int64_t number; /* From 1. */
    size_t next;    /* Where the one after it starts. */
} text_line;

/* Borrows `path`. Returns NULL on failure. */
lines *lines_open(ct_context *ct, const char *path);
/* Takes NULL. */
void lines_close(lines *l);

/* Moves `line` on by one. Returns false at the end, or on failure. */
bool lines_next(lines *l, text_line *line);
/* Until this is called, all that has been read is kept, so one may go on from any earlier line. */
void lines_stop_keeping(lines *l);

#endif
