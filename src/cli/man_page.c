/* The man page, in roff. It says of each command what --help does. */
#include "command.h"

static const char opening[] =
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "cotan \\- train, run, differentiate and export ONNX models\n"
    ".SH SYNOPSIS\n"
    ".B cotan\n"
    ".I COMMAND MODEL.onnx\n"
    ".RI [ OPTIONS ]\n"
    ".br\n"
    ".B cotan help\n"
    ".RI [ COMMAND ]\n"
    ".br\n"
    ".B cotan \\-\\-version\n"
    ".SH DESCRIPTION\n"
    "Cotan compiles a model, its gradient or a whole training step, and runs it with no Python.\n"
    ".PP\n"
    "A value follows its option after a space or =, and \\-\\- ends the options.\n"
    "Errors and notes go to standard error.\n"
    "A file is written whole or not at all.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH EXIT STATUS\n"
    ".TP\n0\nSuccess.\n"
    ".TP\n1\nA failure, such as a bad file, an unsupported operator or a full disk.\n"
    ".TP\n2\nA wrong call: one that can be told without reading a file.\n"
    ".SH ENVIRONMENT\n"
    ".TP\n.B COTAN_DEVICE\nThe default for \\-\\-device.\n"
    ".TP\n.B OMP_NUM_THREADS\nThe default for \\-\\-threads.\n"
    ".TP\n.B COTAN_CPU\nThe highest level of kernels to use, such as avx2 or generic.\n"
    ".TP\n.B COTAN_CACHE\nThe folder for compiled GPU kernels.\n"
    ".SH SEE ALSO\n"
    "The manual, which is installed in\n"
    ".IR share/doc/cotan .\n";

/* So that options and quotes can be copied from the page, and no line reads as a request. */
static void print_escaped(const char *text) {
    for (const char *c = text; *c; c++) {
        if (*c == '.' && (c == text || c[-1] == '\n')) fputs("\\&", stdout);
        switch (*c) {
        case '-': fputs("\\-", stdout); break;
        case '\'': fputs("\\(aq", stdout); break;
        case '\\': fputs("\\e", stdout); break;
        default: putchar(*c);
        }
    }
}

static void print_between(const char *before, const char *text, const char *after) {
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

static void print_option(const option *o) {
    print_between("\\fB\\-\\-", o->name, "\\fR");
    if (o->placeholder) print_between(" \\fI", o->placeholder, "\\fR");
    putchar('\n');
}

static void print_command(const command *c) {
    printf(".SS %s\n.B cotan %s\n.I MODEL.onnx\n", c->name, c->name);
    for (const option *o = c->options; o->name; o++)
        if (o->required) print_option(o);
    print_between(".RI [ OPTIONS ]\n.PP\n", c->description, "\n");
    for (const option *o = c->options; o->name; o++) {
        puts(".TP");
        print_option(o);
        print_between("", o->help, ".\n");
    }
    print_between(".PP\nExample:\n.IP\n", c->example, "\n");
}

void print_man_page(void) {
    printf(".TH COTAN 1 \"\" \"Cotan %s\" \"User Commands\"\n%s", ct_version(), opening);
    for (const command *const *c = commands; *c; c++) print_command(*c);
    fputs(closing, stdout);
}
