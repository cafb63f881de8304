/* A subcommand is a description of its options, and a function that does a job.
 *
 * That function fails as the library does, by leaving an error in the context. A wrong call is one
 * that can be told without reading a file, and never gets that far. */
#ifndef COTAN_CLI_COMMAND_H
#define COTAN_CLI_COMMAND_H

#include <cotan/cotan.h>
#include <cotan/io.h>
#include <cotan/onnx.h>

enum { EXIT_WRONG_CALL = 2 };

typedef enum option_kind {
    OPTION_FLAG,
    OPTION_TEXT,
    OPTION_CHOICE, /* One of the words in its placeholder, which | parts. */
    OPTION_COUNT,  /* A whole number from 1 up. */
    OPTION_WHOLE,  /* One from 0 up. */
    OPTION_NUMBER, /* Any from 0 up. */
    OPTION_BYTES,  /* Such as "800MB" or "1.5GB". */
    OPTION_SHARE,  /* One between 0 and 1. */
    OPTION_TRIPLE, /* One number, or three parted by commas. */
    OPTION_EXTENT, /* Such as "224" or "240x320". */
    OPTION_SIZES,  /* Such as "batch=8,sequence=128". */
    OPTION_FOLDER, /* One to write in. */
    OPTION_READ,   /* A file or a folder to read. */
    OPTION_WRITE   /* A file to write, which must be none of the call's others. */
} option_kind;

typedef struct option {
    const char *name; /* Without the dashes. */
    option_kind kind;
    const char *placeholder, *help;
    bool required;
    /* Other options, or NULL. Of "a|b" either will do, and "a=x" must have that value. */
    const char *needs;
    const char *excludes; /* The name of another option, or NULL. */
} option;

typedef struct job job;

typedef struct command {
    const char *name, *summary, *description, *example;
    void (*run)(job *j);
    const option *options; /* Closed by one with no name. */
} command;

extern const command inspect_command, run_command, grad_command, explain_command, export_command,
    write_command, train_command, eval_command, predict_command;

/* Options that several commands take. One that means the same has the same name and help in all. */
#define EAGER_OPTION                                                                               \
    { .name = "eager", .help = "Run one operator at a time, without compiling" }
#define JSON_OPTION                                                                                \
    { .name = "json", .help = "Print JSON in place of text" }
#define FLOATS_OPTION                                                                              \
    {                                                                                              \
        .name = "floats", .kind = OPTION_CHOICE, .placeholder = "f32|f64",                         \
        .help = "Compute in this type wherever the model has floats"                               \
    }
#define TRAINABLE_OPTION                                                                           \
    {                                                                                              \
        .name = "trainable", .kind = OPTION_TEXT, .placeholder = "PATTERN",                        \
        .help = "Also count these weights as trainable, as in '*.scale|pos*'"                      \
    }
#define DEVICE_OPTION                                                                              \
    {                                                                                              \
        .name = "device", .kind = OPTION_TEXT, .placeholder = "NAME",                              \
        .help = "Where to run: cpu, cuda or opencl, or a GPU as in cuda:1; by default cpu"         \
    }
#define THREADS_OPTION                                                                             \
    {                                                                                              \
        .name = "threads", .kind = OPTION_COUNT, .placeholder = "N",                               \
        .help = "How many threads to use; by default one a core"                                   \
    }

struct job {
    const command *command;
    const char *path;    /* The model's. */
    const char **values; /* By option, and NULL for one that is not given. */
    ct_context *ct;
    ct_mesh *mesh; /* NULL without --parallel. */
    ct_function model;
    struct block *blocks;
};

/* main.c */

extern const command *const commands[]; /* Closed by NULL. */
/* NULL if there is none. */
const command *command_named(const char *name);

/* options.c */

typedef enum parse_result { PARSED, WANTS_HELP, WRONG_CALL } parse_result;

/* Fills in the path and the values, or says what is wrong. `words` ends with NULL. */
parse_result parse_options(job *j, char **words, const char **fault);
/* The option that a word such as "--out" or "--out=x" names, or NULL. */
const option *option_in(const command *c, const char *word);
/* Whether the command has that option and a word names it, even in a wrong call. */
bool mentions_option(const job *j, char **words, const char *name);
/* NULL if it is not given. */
const char *option_text(const job *j, const char *name);
bool has_option(const job *j, const char *name);
int64_t option_count(const job *j, const char *name, int64_t otherwise);
double option_number(const job *j, const char *name, double otherwise);
/* 0 if it is not given. */
int64_t option_bytes(const job *j, const char *name);
/* The value's position among the choices, or -1 if it is not given. */
int option_choice(const job *j, const char *name);
/* Reads finite numbers with a separator between them. Returns how many, or 0 at a fault. */
int read_numbers(const char *text, char separator, double *values, int most);
/* Reads one "name=size" of an OPTION_SIZES, and moves past it. False at the end, or at a fault. */
bool next_size(job *j, const char **text, const char **name, int64_t *size);

/* help.c */

void print_usage(FILE *stream, const command *c);
void print_help(const command *c);

/* man_page.c */

void print_man_page(void);

/* complete.c */

/* Prints what may stand in place of the last word, and takes that off. `words` ends with NULL. */
void complete(job *j, char **words);

/* job.c */

/* Replaces any that the job has. */
void new_context(job *j, int64_t threads);
/* Makes the context, joins the other ranks if there are any, and loads the model. */
bool open_job(job *j);
void close_job(job *j);
/* Like malloc, but the program ends if there is no memory. */
void *allocate(size_t size);
/* Zeroed memory, and formatted text, that live as long as the job. */
void *job_alloc(job *j, size_t count, size_t size);
char *job_text(job *j, const char *format, ...) CT_PRINTF(2, 3);

#endif
