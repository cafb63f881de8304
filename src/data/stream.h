/* Reads a file from front to back, and unpacks it on the way if it is gzipped. It never seeks, so a
 * pipe will do. Failures become the context's error, with the path first. */
#ifndef COTAN_DATA_STREAM_H
#define COTAN_DATA_STREAM_H

#include <cotan/types.h>

typedef struct stream stream;

/* Borrows `path` until the stream is closed. Returns NULL on failure. */
stream *stream_open(ct_context *ct, const char *path);
void stream_close(stream *s);

/* Returns how many bytes it read: fewer than `size` only at the end, or on failure. A gzipped
 * file's checksum has been verified only once the end is reached. */
size_t stream_read(stream *s, void *buffer, size_t size);

/* Refuses at once a gzipped file that claims more bytes than stream_read would ever unpack. */
bool stream_expect(const stream *s, uint64_t size);

/* Reads the start of a file, as a stream would give it. */
size_t stream_peek(ct_context *ct, const char *path, void *buffer, size_t size);

#endif
