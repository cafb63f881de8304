/* Export prints a plan as C. The plan is made as any other, for a device whose kernels are text.
 *
 * Everything lives in the exporter's arena. After a failure, strings are "" and texts stop growing,
 * so only code that makes arrays needs to check. */
#ifndef COTAN_EXPORT_EXPORT_H
#define COTAN_EXPORT_EXPORT_H

#include "base/map.h"
#include "base/util.h"
#include "codegen/formulas.h"
#include "core/tensor.h"
#include "exec/plan.h"

#include <cotan/export.h>
#include <inttypes.h>

/* An argument, a variable or a result of the exported function. */
typedef struct port {
    const char *identifier;
    const char *name; /* As the user spelt it. */
    const ir_type *type;
    const tensor *value; /* The example of an argument, or a variable's present value. */
    bool is_pinned;      /* An argument that must have the example's elements. */
} port;

typedef struct constant_array {
    literal value;
    const char *identifier;
} constant_array;

/* With more elements than this, a constant is in the file of weights. */
enum { LARGEST_LOCAL_CONSTANT = 64 };

typedef struct exporter {
    ct_context *ct;
    arena arena;
    ct_export_options options;
    const char *name, *upper; /* The same in capitals. */
    const plan *plan;

    /* interface.c */
    list arguments, variables, results; /* Of port, in the order of main's. */
    list members; /* The variables that have elements, as the state has them. */
    size_t state_bytes;
    bool assigns;
    table identifiers; /* Of ports and constants, and those that the header declares. */

    /* store.c */
    bool has_bound, has_store, adds_boxes;
    size_t store_bytes;
    map demands;   /* By procedure. */
    map recursive; /* The procedures that are called recursively. */

    /* What the steps have needed so far. */
    map literals;   /* The module's, by their data. */
    list constants; /* Of constant_array. */
    table constant_by_value;
    text loops;
    table loop_by_text;
} exporter;

#define SPELT(e, ...) formatted(&(e)->arena, __VA_ARGS__)

static inline text new_text(exporter *e) { return (text){.arena = &e->arena}; }
static inline language language_in(exporter *e) { return (language){&e->arena, false}; }
static inline const port *port_at(const list *ports, int i) { return ports->items[i]; }

/* spelling.c */

/* Not <ctype.h>, which follows the locale. */
static inline char capital(char c) { return (char)(c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c); }
static inline bool is_letter(char c) { return capital(c) >= 'A' && capital(c) <= 'Z'; }
static inline bool is_letter_or_digit(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

/* The prefix, and then the letters and digits of any text, with underscores between their runs. */
const char *identifier_from(exporter *e, const char *prefix, const char *name);
/* Any text, made safe inside a comment. */
const char *comment_from(exporter *e, const char *name);
/* Appends a line at this depth of braces, and breaks it at spaces if it is long. */
void add_line(text *out, int depth, const char *line);
/* The same, as a comment. */
void add_comment(text *out, int depth, const char *words);
/* A line that says what made the file, and what the file holds. */
void add_banner(text *out, const char *contents);
/* The standard name of the type that stores a dtype. */
const char *standard_type(ct_dtype dtype);
void add_number(text *out, ct_dtype dtype, const void *data, int64_t index);
/* "START{...}" */
void add_elements(text *out, const char *start, ct_dtype dtype, const void *data, int64_t count);
/* "DECLARATION[count] = {...};" */
void add_array(text *out, const char *declaration, ct_dtype dtype, const void *data, int64_t count);
/* "{a, b, ...}" */
const char *braced(exporter *e, const int64_t *numbers, int count);

/* routines.c */

/* Appends what every source file starts with, and then the routines that this code needs. */
void add_routines(exporter *e, text *out, const char *code);

/* device.c */

device *source_device_new(exporter *e);

/* interface.c */

struct snapshot;
struct tuple;

/* False if it is taken. After a failure none is, so that a search for a free one ends. */
bool claim_identifier(exporter *e, const char *identifier);
bool list_ports(exporter *e, const struct snapshot *s, struct tuple *args);
/* For a position among its parameters and results that is no token's. */
const port *port_of_main(const exporter *e, int position);
/* The declaration of NAME_run if `start` is NULL, and else of a function with the same ports. */
const char *run_declaration(exporter *e, const char *start);
/* The ports as the arguments of a call, each after a comma. */
const char *port_identifiers(exporter *e);

/* store.c */

/* Works out how much of the workspace boxes and recursion can take. */
bool size_store(exporter *e);
/* Whether a box that the procedure makes may outlive it. */
bool returns_new_box(exporter *e, const procedure *p);
/* Whether it or a procedure that it calls takes anything from the store. */
bool uses_store(exporter *e, const procedure *p);

/* procedures.c */

void add_procedures(exporter *e, text *out);
/* The part of the workspace that a procedure's own steps use. */
static inline size_t frame_bytes(const procedure *p) {
    return p->workspace_bytes - p->record_bytes;
}
/* The identifier of an array with these elements. */
const char *constant_identifier(exporter *e, literal value);

/* The files. write_source must come before write_weights. */

void write_header(exporter *e, text *out);
void write_source(exporter *e, text *out);
void write_weights(exporter *e, text *out);
void write_example(exporter *e, text *out);
void write_example_data(exporter *e, text *out);

/* weights.c */

/* What comes before the state's bytes in a safetensors file. */
text state_file_header(exporter *e);
/* Whether the source has the first state, which otherwise only its file has. */
bool embeds_state(const exporter *e);

#endif
