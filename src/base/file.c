/* Maps files into memory. */
#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns what went wrong, or NULL. */
static const char *map_descriptor(int descriptor, byte_span *contents) {
    struct stat facts;
    if (fstat(descriptor, &facts)) return strerror(errno);
    if (!S_ISREG(facts.st_mode)) return S_ISDIR(facts.st_mode) ? "it is a folder" : "not a file";
    *contents = (byte_span){(const uint8_t *)"", (size_t)facts.st_size};
    if (contents->size == 0) return NULL;
    contents->bytes = mmap(NULL, contents->size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    return contents->bytes == MAP_FAILED ? strerror(errno) : NULL;
}

lanner_status map_file(file_set *set, const char *path, byte_span *contents, lanner_error *error) {
    byte_span *files = arena_grow(&set->memory, set->files, set->count, sizeof *files);
    if (!files) return out_of_memory(error);
    set->files = files;
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    errno = 0;
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    const char *problem = descriptor < 0 ? strerror(errno) : map_descriptor(descriptor, contents);
    const lanner_status kind = errno == ENOMEM ? LANNER_OUT_OF_MEMORY : LANNER_FILE_ERROR;
    if (descriptor >= 0) close(descriptor);
    if (problem) return fail(error, kind, "cannot read %s: %s", path, problem);
    files[set->count++] = *contents;
    return LANNER_OK;
}

void close_files(file_set *set) {
    for (size_t i = 0; i < set->count; i++)
        if (set->files[i].size) munmap((void *)set->files[i].bytes, set->files[i].size);
    arena_release(&set->memory);
    *set = (file_set){0};
}

static void advise(const void *bytes, size_t size, int advice) {
    const size_t into_page = (uintptr_t)bytes % (size_t)sysconf(_SC_PAGESIZE);
    if (size) madvise((char *)bytes - into_page, size + into_page, advice);
}

void expect_mapped(const void *bytes, size_t size) {
#ifdef MADV_POPULATE_READ
    advise(bytes, size, MADV_POPULATE_READ);
#else
    advise(bytes, size, MADV_WILLNEED);
#endif
}

void release_mapped(const void *bytes, size_t size) { advise(bytes, size, MADV_DONTNEED); }

static bool write_and_close(int file, byte_span contents) {
    for (ssize_t written = 0; contents.size && written >= 0;) {
        written = write(file, contents.bytes, contents.size);
        if (written > 0)
            contents = (byte_span){contents.bytes + written, contents.size - (size_t)written};
    }
    const bool is_whole = !contents.size && fsync(file) == 0;
    return close(file) == 0 && is_whole;
}

lanner_status replace_whole_file(const char *path, byte_span contents, lanner_error *error) {
    static atomic_uint serial;
    char target[PATH_MAX], temporary[PATH_MAX + 32];
    /* A link stays a link, and what it points at is replaced. */
    const char *name = realpath(path, target) ? target : path;
    struct stat old;
    if (stat(name, &old) == 0 && !S_ISREG(old.st_mode))
        return fail(error, LANNER_FILE_ERROR, "cannot write %.300s: it is not a regular file",
                    path);
    int file = -1;
    for (errno = EEXIST; file < 0 && errno == EEXIST && strlen(name) < PATH_MAX;) {
        snprintf(temporary, sizeof temporary, "%s.%ld.%u", name, (long)getpid(), serial++);
        file = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    }
    if (file >= 0 && write_and_close(file, contents) && rename(temporary, name) == 0)
        return LANNER_OK;
    const lanner_status status =
        fail(error, LANNER_FILE_ERROR, "cannot write %.300s: %s", path, strerror(errno));
    if (file >= 0) unlink(temporary);
    return status;
}
