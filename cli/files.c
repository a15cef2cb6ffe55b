/* Whole files in, and whole files out. */
#include "files.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *read_contents(const char *path, file_contents *contents) {
    *contents = (file_contents){0};
    FILE *stream = fopen(path, "rb");
    if (!stream) return strerror(errno);
    struct stat status;
    const bool sized = fstat(fileno(stream), &status) == 0 && S_ISREG(status.st_mode);
    const char *problem = NULL;
    for (size_t room = sized ? (size_t)status.st_size + 1 : 65536; !problem; room *= 2) {
        char *larger = realloc(contents->bytes, room);
        if (!larger) {
            problem = strerror(ENOMEM);
            break;
        }
        contents->bytes = larger;
        contents->size += fread(larger + contents->size, 1, room - contents->size, stream);
        if (ferror(stream)) problem = strerror(errno);
        if (contents->size == room) continue;
        larger[contents->size] = '\0';
        break;
    }
    fclose(stream);
    if (problem) {
        free(contents->bytes);
        *contents = (file_contents){0};
    }
    return problem;
}

file_contents require_contents(const char *path) {
    file_contents contents;
    const char *problem = read_contents(path, &contents);
    if (problem) die("cannot read %s: %s", path, problem);
    return contents;
}

bool has_extension(const char *path, const char *extension) {
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}

bool has_sibling(const char *path, const char *extension) {
    const int stem = (int)(strrchr(path, '.') - path);
    return access(keep_text("%.*s%s", stem, path, extension), F_OK) == 0;
}

bool is_folder(const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/* ---- Writing ---- */

static const char *destination;
static const char *volatile draft; /* NULL while a device or pipe is written directly */

static void remove_draft(void) {
    if (draft) unlink(draft);
}

static void remove_draft_and_stop(int number) {
    remove_draft();
    raise(number);
}

static void remove_draft_at_any_end(void) {
    static bool arranged;
    if (arranged) return;
    arranged = true;
    atexit(remove_draft);
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM, SIGPIPE, SIGXFSZ};
    const struct sigaction action = {.sa_handler = remove_draft_and_stop, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < LENGTH_OF(signals); i++)
        if (signal(signals[i], SIG_IGN) != SIG_IGN) sigaction(signals[i], &action, NULL);
}

static FILE *open_draft(const struct stat *replaced) {
    remove_draft_at_any_end();
    char *name = keep_text("%s/.lanner-XXXXXX", dirname(keep_text("%s", destination)));
    const int descriptor = mkstemp(name);
    if (descriptor < 0) return NULL;
    draft = name;
    const mode_t mask = umask(0);
    umask(mask);
    fchmod(descriptor, replaced ? replaced->st_mode & 0777 : 0666 & ~mask);
    return fdopen(descriptor, "wb");
}

static bool is_standard_output(const struct stat *file) {
    struct stat output;
    return fstat(STDOUT_FILENO, &output) == 0 && output.st_dev == file->st_dev &&
           output.st_ino == file->st_ino;
}

FILE *begin_output(const char *path) {
    struct stat status;
    char target[PATH_MAX];
    const bool exists = stat(path, &status) == 0;
    /* /dev/stdout may lead to a file that the shell has opened to append to. */
    const bool inherited = exists && is_standard_output(&status);
    const bool direct = inherited || (exists && !S_ISREG(status.st_mode));
    destination = !direct && realpath(path, target) ? keep_text("%s", target) : path;
    FILE *stream = inherited ? fdopen(dup(STDOUT_FILENO), "wb")
                   : direct  ? fopen(path, "wb")
                             : open_draft(exists ? &status : NULL);
    if (!stream) die("cannot write %s: %s", path, strerror(errno));
    return stream;
}

void finish_output(FILE *stream) {
    const bool failed = ferror(stream);
    if (fclose(stream) || failed || (draft && rename(draft, destination)))
        die("cannot write %s: %s", destination, strerror(errno));
    draft = NULL;
}
