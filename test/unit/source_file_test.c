#include "core/names/source_file.h"

#include "base/util.h"
#include "unit.h"

static void paths_tell_the_users_code_from_what_is_installed(void **state) {
    static const struct {
        const char *path;
        bool is_installed;
        bool is_framework;
        const char *short_name;
    } cases[] = {
        {"/home/a/train.py", false, false, "train.py"},
        {"train.py", false, false, "train.py"},
        {"/home/a/torch/model.py", false, false, "model.py"},
        {"<string>", false, false, "<string>"},
        {"/v/lib/python3.12/site-packages/vllm/engine.py", true, false, "vllm/engine.py"},
        {"/v/lib/python3.12/site-packages/torchvision/a.py", true, false, "torchvision/a.py"},
        {"/usr/lib/python3/dist-packages/torch/_tensor.py", true, true, "torch/_tensor.py"},
        {"/opt/conda/lib/python3.11/threading.py", true, true, "threading.py"},
        {"<frozen runpy>", true, true, "<frozen runpy>"},
        {"<eval_with_key>.3", true, true, "<eval_with_key>.3"},
        {"/tmp/torchinductor_a/x/cx.py", true, true, "cx.py"},
        {"/cache/ki/ckic2nnsypoezuhkgqsjzsdctx62b4h2z2yjspmdn4bpgvw3uztj.py", true, true,
         "ckic2nnsypoezuhkgqsjzsdctx62b4h2z2yjspmdn4bpgvw3uztj.py"},
        {"/cache/compile.py", false, false, "compile.py"},
        {"/usr/lib/x86_64-linux-gnu/libc.so.6", true, true, "libc.so.6"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(source_file_is_installed(cases[i].path), cases[i].is_installed);
        assert_int_equal(source_file_is_framework(cases[i].path), cases[i].is_framework);
        assert_string_equal(source_file_short_name(cases[i].path), cases[i].short_name);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(paths_tell_the_users_code_from_what_is_installed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
