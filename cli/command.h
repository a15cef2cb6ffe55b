/* Subcommands and their options. To add a subcommand, define one in a file under commands/ and
 * name it in main.c. */
#ifndef LANNER_CLI_COMMAND_H
#define LANNER_CLI_COMMAND_H

#include "process.h"

/* Set the one pointer that suits the value. What it points at holds the default. */
typedef struct {
    const char *name;        /* without its dashes */
    char letter;             /* 0 if it has no short form */
    const char *placeholder; /* for the value in the help; NULL for a flag */
    const char *help;        /* one line */
    bool *flag;
    int *integer;   /* at least `least` */
    double *number; /* finite and not negative */
    const char **text;
    int *choice;     /* the index among the placeholder's words, which "|" separates */
    text_list *list; /* for an option that may be repeated */
    int least;
} command_option;

typedef struct {
    const char *name;
    const char *summary;                  /* one line */
    const char *operands;                 /* "MODEL [FILE]..." */
    size_t least_operands, most_operands; /* most: 0 for any number */
    const char *details;                  /* paragraphs, already wrapped */
    const char *examples;                 /* lines, each indented by two spaces */
    const command_option *options[5];     /* arrays that each end with a zeroed option */
    int (*run)(text_list operands);       /* returns the exit status */
} subcommand;

/* Fills in the options and returns the operands. Exits after --help or a mistake. */
text_list parse_arguments(const subcommand *command, int count, char **arguments);

/* Reads at most `most` numbers joined by commas or "x", and returns how many. */
size_t parse_numbers(const char *option, const char *text, double *numbers, size_t most);

#endif
