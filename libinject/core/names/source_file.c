#include "core/names/source_file.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

#define LONGEST_KERNEL_NAME 240
#define INDUCTOR_NAME_LENGTH 52

static const char *const package_folders[] = {"/site-packages/", "/dist-packages/"};

/* The standard library, CUDA's headers, and the caches of generated code. */
static const char *const system_parts[] = {
    "/lib/python3.",         "/lib64/python3.", "/torchinductor_",
    "/torch_compile_cache/", "/.triton/",       "/targets/x86_64-linux/",
    "/targets/sbsa-linux/",  "/include/c++/",   "/tmpxft_",
};

static const char *const system_prefixes[] = {
    "/usr/lib/", "/usr/lib64/", "/usr/include/", "/usr/local/cuda", "/lib/", "/lib64/",
};

/* Python puts code that has no file in angle brackets. These few are what a user typed. */
static const char *const typed_prefixes[] = {"<string>", "<stdin>", "<ipython-input-",
                                             "<python-input-"};

static const char *const framework_packages[] = {
    "torch/",      "triton/",        "jax/",    "jaxlib/",     "cupy/",
    "cupyx/",      "cupy_backends/", "numba/",  "numba_cuda/", "numpy/",
    "tensorflow/", "cuda/",          "nvidia/", "warp/",       "libgpuprof/",
};

/* A PyTorch trace cuts off the folder that a module was imported from. These are the modules and
 * packages beside the frameworks that its stacks usually have. */
static const char *const traced_system_modules[] = {
    "threading.py", "runpy.py",   "contextlib.py", "functools.py",     "queue.py", "typing.py",
    "enum.py",      "copy.py",    "inspect.py",    "selectors.py",     "asyncio/", "logging/",
    "collections/", "importlib/", "concurrent/",   "multiprocessing/",
};

static const char *const traced_packages[] = {
    "torchvision/", "torchaudio/", "transformers/",
    "diffusers/",   "accelerate/", "timm/",
    "deepspeed/",   "lightning/",  "pytorch_lightning/",
    "vllm/",        "sglang/",     "flash_attn/",
    "einops/",      "peft/",       "PIL/",
    "tqdm/",
};

static bool starts_with_any(const char *path, const char *const *prefixes, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (text_starts_with(path, prefixes[i]))
            return true;
    return false;
}

/* The path from its package's name on, or NULL if it lies in no package. */
static const char *path_in_package(const char *path) {
    for (size_t i = 0; i < ARRAY_SIZE(package_folders); i++) {
        const char *folder = strstr(path, package_folders[i]);
        if (folder)
            return folder + strlen(package_folders[i]);
    }

    if (starts_with_any(path, framework_packages, ARRAY_SIZE(framework_packages)) ||
        starts_with_any(path, traced_packages, ARRAY_SIZE(traced_packages)))
        return path;
    return NULL;
}

/* TorchInductor's cache can be anywhere, but it names each file by a hash in base 32. */
static bool is_named_by_inductor(const char *path) {
    const char *name = file_base_name(path);
    size_t length = strspn(name, "abcdefghijklmnopqrstuvwxyz234567");
    return *name == 'c' && length == INDUCTOR_NAME_LENGTH && text_equal(name + length, ".py");
}

static bool belongs_to_system(const char *path) {
    if (is_named_by_inductor(path))
        return true;
    if (*path == '<')
        return !starts_with_any(path, typed_prefixes, ARRAY_SIZE(typed_prefixes));

    for (size_t i = 0; i < ARRAY_SIZE(system_parts); i++)
        if (strstr(path, system_parts[i]))
            return true;
    return starts_with_any(path, system_prefixes, ARRAY_SIZE(system_prefixes)) ||
           starts_with_any(path, traced_system_modules, ARRAY_SIZE(traced_system_modules));
}

bool source_file_is_installed(const char *path) {
    return path_in_package(path) || belongs_to_system(path);
}

bool source_file_is_framework(const char *path) {
    const char *in_package = path_in_package(path);
    if (!in_package)
        return belongs_to_system(path);
    return starts_with_any(in_package, framework_packages, ARRAY_SIZE(framework_packages));
}

bool source_function_is_stub(const char *name) {
    return strstr(name, "__device_stub_") != NULL;
}

/* A stub's name holds the kernel's, as in __device_stub__Z5scalePf. */
bool source_function_wraps_stub(const char *name, const char *stub) {
    if (!source_function_is_stub(stub))
        return false;

    const char *end = strchrnul(name, '<');
    const char *colon = memrchr(name, ':', (size_t)(end - name));
    const char *start = colon ? colon + 1 : name;
    int size = (int)MIN(end - start, LONGEST_KERNEL_NAME);

    char mangled[LONGEST_KERNEL_NAME + 16];
    text_format(mangled, sizeof mangled, "%d%.*s", size, size, start);
    if (size && strstr(stub, mangled))
        return true;

    text_format(mangled, sizeof mangled, "__device_stub_%.*s", size, start);
    const char *plain = strstr(stub, mangled);
    return size && plain && strchr("<", plain[strlen(mangled)]);
}

const char *source_file_short_name(const char *path) {
    const char *in_package = path_in_package(path);
    return in_package ? in_package : file_base_name(path);
}
