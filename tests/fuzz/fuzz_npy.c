/* Fuzzes the command's reader of .npy files, and the printing of whatever it accepts. */
#include "npy.h"
#include "numbers.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    enum { MOST_SPELLED = 8 };
    lanner_tensor tensor = {0};
    if (parse_npy((file_contents){(char *)bytes, size}, &tensor)) return 0;
    const size_t count = lanner_tensor_count(&tensor);
    for (size_t i = count > MOST_SPELLED ? count - MOST_SPELLED : 0; i < count; i++)
        spell_element(&tensor, i);
    lanner_tensor_free(&tensor);
    return 0;
}
