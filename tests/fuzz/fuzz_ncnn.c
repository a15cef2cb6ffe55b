/* Fuzzes ncnn files: the .param and then, after a zero byte, the .bin; or a .param.bin alone. */
#include "exercise.h"

#include "import/import.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    const uint8_t *end = is_binary_param((byte_span){bytes, size}) ? NULL : memchr(bytes, 0, size);
    const size_t length = end ? (size_t)(end - bytes) : size;
    /* A block of its own lets AddressSanitizer see a read past the text. */
    uint8_t *text = malloc(length ? length : 1);
    if (text)
        exercise_model(memcpy(text, bytes, length), length, end ? end + 1 : NULL,
                       end ? size - length - 1 : 0);
    free(text);
    return 0;
}
