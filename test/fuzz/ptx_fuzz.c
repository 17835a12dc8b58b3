/* A kernel's PTX, a NUL, and its cubin: the calls that its code was inlined at. */
#include <string.h>

#include "fuzz.h"
#include "inject/sass/ptx_calls.h"

static void apply_calls(const struct ptx_calls *calls, const uint8_t *data, size_t size) {
    struct cubin cubin;
    struct code_place place;
    if (!cubin_open(&cubin, data, size) || !code_place_find(&cubin, "two_sums", &place))
        return;

    struct kernel_code code;
    if (kernel_code_read(&code, &cubin, place.section)) {
        ptx_calls_apply(calls, &cubin, place.section, &code);
        for (uint32_t i = 0; i < code.count; i++)
            FUZZ_CHECK(code.lines[i].source.file <= code.files.texts.count);
    }
    kernel_code_free(&code);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = strndup((const char *)data, size);
    FUZZ_CHECK(text);
    size_t text_bytes = MIN(strlen(text) + 1, size);

    struct ptx_calls calls;
    ptx_calls_read(&calls, text);
    free(text);

    uint32_t end_ptx_line = 0;
    VECTOR_FOR_EACH (call, &calls.calls) {
        FUZZ_CHECK(end_ptx_line <= call->first_ptx_line);
        FUZZ_CHECK(call->lines.source.file && call->lines.source.line);
        end_ptx_line = call->end_ptx_line;
    }

    apply_calls(&calls, data + text_bytes, size - text_bytes);
    ptx_calls_free(&calls);
    return 0;
}
