/* The cotan command. docs/command.md is its manual. */
#include "entries.h"
#include "print.h"
#include "ranks.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

const command *const commands[] = {
    &train_command, &eval_command,    &predict_command, &inspect_command, &run_command,
    &grad_command,  &explain_command, &export_command,  &write_command,   NULL};

static void print_overview(FILE *stream) {
    fputs("usage: cotan COMMAND MODEL.onnx [OPTIONS]\n\nCommands:\n", stream);
    for (const command *const *c = commands; *c; c++)
        fprintf(stream, "  %-9s %s\n", (*c)->name, (*c)->summary);
    fprintf(stream,
            "\n\"cotan help COMMAND\" lists a command's options, and \"cotan --version\" gives the "
            "version.\nThe exit status is 0, 1 for a failure, or 2 for a wrong call.\n\n"
            "Example:\n  %s\n",
            run_command.example);
}

const command *command_named(const char *name) {
    const command *const *c = commands;
    while (*c && strcmp((*c)->name, name) != 0) c++;
    return *c;
}

/* If there is none, it says so. */
static const command *find_command(job *j, const char *name) {
    const command *found = command_named(name);
    if (found) return found;
    entries known = {0};
    for (const command *const *c = commands; *c; c++) add_name(j, &known, (*c)->name);
    add_name(j, &known, "help");
    add_name(j, &known, "--version");
    tell("there is no command \"%s\"%s", name, suggestion(j, &known, name));
    fputs("\"cotan help\" lists the commands.\n", stderr);
    return NULL;
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "help") || !strcmp(word, "--help") || !strcmp(word, "-h");
}

static int help(job *j, const char *topic) {
    if (!topic || asks_for_help(topic)) {
        print_overview(stdout);
        return EXIT_SUCCESS;
    }
    const command *c = find_command(j, topic);
    if (c) print_help(c);
    return c ? EXIT_SUCCESS : EXIT_WRONG_CALL;
}

/* The ranks of a parallel call all make the same mistake, and meet so that only one tells it. */
static int refuse_call(job *j, char **words, const char *fault) {
    if (mentions_option(j, words, "parallel")) {
        new_context(j, 1);
        join_mpi_job(j, true);
    }
    if (!speaks_for_job(j)) return EXIT_WRONG_CALL;
    tell("%s", fault);
    print_usage(stderr, j->command);
    fprintf(stderr, "\"cotan %s --help\" tells more.\n", j->command->name);
    return EXIT_WRONG_CALL;
}

static int do_job(job *j, char **words) {
    const char *fault = NULL;
    parse_result parsed = parse_options(j, words, &fault);
    if (parsed == WRONG_CALL) return refuse_call(j, words, fault);
    if (parsed == WANTS_HELP) return help(j, j->command->name);
    if (open_job(j)) j->command->run(j);
    if (!ct_failed(j->ct)) return EXIT_SUCCESS;
    /* Had another rank failed alone, the job would have ended with its message. */
    if (speaks_for_job(j)) tell("%s", ct_error_message(j->ct));
    return EXIT_FAILURE;
}

static int dispatch(job *j, char **words) {
    const char *first = words[0];
    if (!first) {
        print_overview(stderr);
        return EXIT_WRONG_CALL;
    }
    if (asks_for_help(first)) return help(j, words[1]);
    if (!strcmp(first, "--version")) {
        printf("cotan %s\n", ct_version());
    } else if (!strcmp(first, "--man")) {
        print_man_page();
    } else if (!strcmp(first, "--complete")) {
        complete(j, words + 1);
    } else {
        j->command = find_command(j, first);
        return j->command ? do_job(j, words + 1) : EXIT_WRONG_CALL;
    }
    return EXIT_SUCCESS;
}

static bool flush_output(void) {
    errno = 0;
    if (fflush(stdout) == 0 && !ferror(stdout)) return true;
    if (errno)
        perror("cotan: cannot write to standard output");
    else
        tell("cannot write to standard output");
    return false;
}

int main(int argc, char **argv) {
    /* A closed pipe or a file past its limit is then a failed write like any other. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    json_set_alloc_funcs(allocate, free);
    job j = {0};
    int status = dispatch(&j, argv + (argc > 0));
    if (!flush_output()) status = EXIT_FAILURE;
    close_job(&j);
    return status;
}
