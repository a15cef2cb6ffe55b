/* Parsing a subcommand's arguments with getopt_long(), and printing its help. */
#include "command.h"

#include "text.h"

#include <getopt.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_OPTIONS = 48, FIRST_CODE = 256 };

typedef struct {
    const command_option *all[MOST_OPTIONS];
    size_t count;
} option_set;

static _Noreturn void print_help(const subcommand *command, const option_set *options) {
    printf("%s.\n\nUsage: lanner %s [OPTION]... %s\n\n%s\nOptions:\n", command->summary,
           command->name, command->operands, command->details);
    text_table table = {"ll", "  "};
    for (size_t i = 0; i < options->count; i++) {
        const command_option *option = options->all[i];
        const char *letter = option->letter ? keep_text("-%c,", option->letter) : "   ";
        const char *value = option->placeholder ? option->placeholder : "";
        ADD_ROW(&table, keep_text("%s --%s %s", letter, option->name, value), option->help);
    }
    print_table(&table);
    printf("\nExamples:\n%s", command->examples);
    exit(EXIT_SUCCESS);
}

static double parse_number(const command_option *option, const char *text) {
    char *end;
    const double number = strtod(text, &end);
    const bool whole = number == floor(number) && number <= INT_MAX;
    if (end == text || *end || !isfinite(number) || number < option->least ||
        (option->integer && !whole))
        die_of_usage("--%s: expected a %snumber of %d or more, found \"%s\"", option->name,
                     option->integer ? "whole " : "", option->least, text);
    return number;
}

static int parse_choice(const command_option *option, const char *text) {
    char *words = keep_text("%s", option->placeholder);
    for (int index = 0; words; index++)
        if (strcmp(strsep(&words, "|"), text) == 0) return index;
    die_of_usage("--%s: expected one of %s, found \"%s\"", option->name, option->placeholder, text);
}

static void store_option(const command_option *option, const char *text) {
    if (option->flag) *option->flag = true;
    else if (option->integer) *option->integer = (int)parse_number(option, text);
    else if (option->number) *option->number = parse_number(option, text);
    else if (option->choice) *option->choice = parse_choice(option, text);
    else if (option->text) *option->text = text;
    else add_text(option->list, text);
}

static const command_option *option_with_code(const option_set *options, int code) {
    for (size_t i = 0; i < options->count; i++)
        if (code == FIRST_CODE + (int)i || code == options->all[i]->letter) return options->all[i];
    return NULL;
}

static text_list read_options(const subcommand *command, const option_set *options, int count,
                              char **arguments) {
    struct option long_forms[MOST_OPTIONS + 1] = {{0}};
    char letters[2 * MOST_OPTIONS + 3] = "-:", *end = letters + 2;
    for (size_t i = 0; i < options->count; i++) {
        const command_option *option = options->all[i];
        long_forms[i] = (struct option){option->name, !option->flag, NULL, FIRST_CODE + (int)i};
        if (option->letter) end += sprintf(end, option->flag ? "%c" : "%c:", option->letter);
    }
    text_list operands = {0};
    for (int code; (code = getopt_long(count, arguments, letters, long_forms, NULL)) != -1;) {
        const command_option *option = option_with_code(options, code);
        if (option) store_option(option, optarg);
        else if (code == 1) add_text(&operands, optarg);
        else if (code == ':') die_of_usage("%s needs a value", arguments[optind - 1]);
        else
            die_of_usage("%s has no option %s; see lanner %s --help", command->name,
                         optopt > 0 && optopt < FIRST_CODE ? keep_text("-%c", optopt)
                                                           : arguments[optind - 1],
                         command->name);
    }
    while (optind < count) add_text(&operands, arguments[optind++]);
    return operands;
}

text_list parse_arguments(const subcommand *command, int count, char **arguments) {
    static bool help;
    static const command_option help_option = {"help", 'h', NULL, "show this page", .flag = &help};
    option_set options = {0};
    for (size_t group = 0; group < LENGTH_OF(command->options); group++)
        for (const command_option *option = command->options[group]; option && option->name;
             option++)
            options.all[options.count++] = option;
    options.all[options.count++] = &help_option;

    const text_list operands = read_options(command, &options, count, arguments);
    if (help) print_help(command, &options);
    if (operands.count < command->least_operands ||
        (command->most_operands && operands.count > command->most_operands))
        die_of_usage("expected lanner %s %s; see lanner %s --help", command->name,
                     command->operands, command->name);
    return operands;
}

size_t parse_numbers(const char *option, const char *text, double *numbers, size_t most) {
    size_t count = 0;
    for (char *rest = keep_text("%s", text); rest;) {
        char *word = strsep(&rest, ",x"), *end;
        const double number = strtod(word, &end);
        if (end == word || *end || !isfinite(number) || count == most)
            die_of_usage("--%s: expected at most %zu numbers joined by commas, found \"%s\"",
                         option, most, text);
        numbers[count++] = number;
    }
    return count;
}
