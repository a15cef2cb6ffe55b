/* The lanner command: picks a subcommand and runs it. */
#include "command.h"
#include "text.h"

#include <errno.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

extern const subcommand run_command, classify_command, info_command, bench_command;
extern const subcommand profile_command, diff_command, calibrate_command, sample_command;

static const subcommand *const commands[] = {
    &run_command,     &classify_command, &info_command,      &bench_command,
    &profile_command, &diff_command,     &calibrate_command, &sample_command,
};

static void print_overview(void) {
    puts("Lanner runs ONNX and ncnn networks.\n\nUsage: lanner COMMAND [OPTION]... [FILE]...\n\n"
         "Commands:");
    text_table table = {"ll", "  "};
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        ADD_ROW(&table, commands[i]->name, commands[i]->summary);
    print_table(&table);
    puts("\nExamples:\n  lanner classify resnet50.onnx photos/ --labels imagenet.txt\n"
         "  lanner classify --help\n  lanner --version");
}

static const subcommand *find_command(const char *name) {
    for (size_t i = 0; i < LENGTH_OF(commands); i++)
        if (strcmp(name, commands[i]->name) == 0) return commands[i];
    die_of_usage("there is no command \"%s\"; see lanner --help", name);
}

static int dispatch(int count, char **arguments) {
    const char *word = count ? arguments[0] : "--help";
    if (strcmp(word, "--version") == 0) {
        puts("lanner " LANNER_VERSION);
        return EXIT_SUCCESS;
    }
    if (strcmp(word, "help") == 0 && count > 1)
        return dispatch(2, (char *[]){arguments[1], "--help", NULL});
    if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0 || strcmp(word, "help") == 0) {
        print_overview();
        return count ? EXIT_SUCCESS : EXIT_USAGE;
    }
    const subcommand *command = find_command(word);
    return command->run(parse_arguments(command, count, arguments));
}

int main(int count, char **arguments) {
    setlocale(LC_CTYPE, "C.UTF-8");
    const int status = dispatch(count - 1, arguments + 1);
    if (fflush(stdout) || ferror(stdout)) die("cannot write the output: %s", strerror(errno));
    return status;
}
