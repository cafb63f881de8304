/* Data files, weights and checkpoints. These functions are in libcotan-io. A file that is past one
 * of the limits in docs/limits.md is CT_ERROR_LIMIT. */
#ifndef COTAN_IO_H
#define COTAN_IO_H

#include <cotan/explain.h>
#include <cotan/mesh.h>
#include <cotan/nn/state.h>

/* Reads an IDX file, the format of MNIST, gzipped or not. A file that is missing, truncated,
 * damaged or of another format is CT_ERROR_FILE, with the path and the cause in the message. */
CT_API ct_tensor ct_load_idx(ct_context *ct, const char *path);

/* Read one of NumPy's arrays, or an archive of them as a dictionary. They may be compressed,
 * big-endian or in Fortran order. Errors are as for ct_load_idx, and an element type that Cotan
 * lacks is CT_ERROR_UNSUPPORTED. */
CT_API ct_tensor ct_load_npy(ct_context *ct, const char *path);
CT_API ct_value ct_load_npz(ct_context *ct, const char *path);
/* Writes a dictionary of tensors, whole or not at all. NumPy has no bf16, so that becomes f32. */
CT_API bool ct_save_npz(const char *path, ct_value tensors);

/* Reads a PNG or JPEG file as u8 [height, width, 3]: RGB, turned upright by its EXIF orientation,
 * and white where it is transparent. Errors are as for ct_load_idx. Another known format of images
 * is CT_ERROR_UNSUPPORTED, and over 250 million pixels are CT_ERROR_LIMIT. */
CT_API ct_tensor ct_load_image(ct_context *ct, const char *path);

/* Reads a safetensors file as a dictionary of tensors. Unless `metadata` is NULL, it gets a
 * dictionary of the file's texts, each a u8 vector of UTF-8 with no final zero. Errors are as for
 * ct_load_idx, and an element type that Cotan lacks is CT_ERROR_UNSUPPORTED. */
CT_API ct_value ct_load_safetensors(ct_context *ct, const char *path, ct_value *metadata);
/* Writes two such dictionaries, of which `metadata` may be CT_NONE. Whatever happens, a crash too,
 * `path` holds either its earlier file or the whole new one. */
CT_API bool ct_save_safetensors(const char *path, ct_value tensors, ct_value metadata);

/* Saves the model's variables in that way, with the version of the checkpoint format. For a
 * training step, that is all that its later calls depend on. Of a cached table it saves the changed
 * rows, with little memory, and needs the table's own file no more. */
CT_API bool ct_save_checkpoint(const char *path, ct_value model);
/* ct_restore from a checkpoint, or from any safetensors file of weights. Here and for every other
 * format of Cotan's, a file of a newer version is CT_ERROR_UNSUPPORTED. */
CT_API bool ct_load_checkpoint(const char *path, ct_value model, const ct_restore_options *options);

/* A checkpoint as a folder, in which each rank writes its own parts of sharded variables and split
 * tables. Every rank must call it, with the same model and a folder that they share, which is made
 * if need be. The mesh may be NULL in a single process. Whatever happens, a crash too, the folder
 * holds either its earlier checkpoint or the whole new one. It ends the job if it fails on only
 * some ranks. */
CT_API bool ct_save_shards(const char *folder, ct_value model, const ct_mesh *mesh);
/* ct_restore from that, on any mesh or none. A variable that is sharded stays so, and each rank
 * reads only its own part. So pass a parallel step to ct_compile first. */
CT_API bool ct_load_shards(const char *folder, ct_value model, const ct_mesh *mesh,
                           const ct_restore_options *options);

/* Writes the text that ct_strategy gave, whole or not at all. */
CT_API bool ct_save_strategy(ct_context *ct, const char *path, const char *text);
/* Reads it, for the option `strategy` of ct_parallel. Pass it to ct_free. It is NULL on failure. */
CT_API char *ct_load_strategy(ct_context *ct, const char *path);

/* Reads a tokenizer.json of the WordPiece or the byte-level BPE kind; another is
 * CT_ERROR_UNSUPPORTED. The function takes a u8 vector of UTF-8, or a pair of them, and gives the
 * pair of the ids and the type ids as i64 vectors. They include the special tokens, are not padded,
 * and are cut to `max_length` unless that is 0. */
CT_API ct_function ct_load_tokenizer(ct_context *ct, const char *path, int64_t max_length);

/* Writes ct_report_text to a file, which is replaced whole or not at all. */
CT_API bool ct_save_report(const char *path, ct_report report, ct_report_format format);

/* Writes the files that ct_export gave into a folder, which is made if need be. Each is replaced
 * whole or not at all. A source file of the same name that no export has written is an error, and
 * then nothing changes. */
CT_API bool ct_save_export(const char *folder, ct_value files);

#endif
