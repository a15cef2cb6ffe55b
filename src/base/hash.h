/* A quick hash of bytes. Files hold its results, so it must not change. */
#ifndef LANNER_BASE_HASH_H
#define LANNER_BASE_HASH_H

#include <stdint.h>
#include <string.h>

/* `hash` is that of what came before, or any number but 0. */
static inline uint64_t hash_bytes(uint64_t hash, const void *data, size_t size) {
    for (size_t at = 0; at < size; at += sizeof hash) {
        uint64_t word = 0;
        if (size - at >= sizeof word) memcpy(&word, (const char *)data + at, sizeof word);
        else memcpy(&word, (const char *)data + at, size - at);
        hash = (hash ^ word) * 0x9e3779b97f4a7c15;
        hash ^= hash >> 32;
    }
    return hash;
}

#endif
