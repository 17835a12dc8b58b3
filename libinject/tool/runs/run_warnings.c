#include "tool/runs/run_warnings.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "core/summary/summary.h"
#include "tool/runs/summarised_run.h"

int run_warnings_load(struct run_warnings *warnings, const char *run, struct error *error) {
    struct summarised_run loaded;
    int code =
        summarised_run_load(&loaded, run, &(struct load_options){.trust_ending = true}, error);
    VECTOR_FOR_EACH (warning, &loaded.summary.warnings)
        if (string_table_add_text(&warnings->of_report, warning->text) == STRING_NONE)
            code = -ENOMEM;

    summarised_run_free(&loaded);

    /* What else keeps the run from being read is for the walk to say. */
    if (code == -ENOMEM)
        return error_out_of_memory(error);
    return 0;
}

static void tell(struct run_warnings *warnings, const char *text) {
    if (string_table_find(&warnings->told, text, strlen(text)) != STRING_NONE)
        return;
    string_table_add_text(&warnings->told, text); /* without memory, it may be told twice */

    if (warnings->listener)
        warnings->listener(warnings->context, text);
    else
        log_message("warning: %s", text);
}

void run_warnings_tell_loaded(struct run_warnings *warnings) {
    VECTOR_FOR_EACH (text, &warnings->of_report.texts)
        tell(warnings, *text);
}

void run_warnings_tell(struct run_warnings *warnings, const char *format, ...) {
    char text[sizeof(struct error)];
    va_list arguments;
    va_start(arguments, format);
    text_vformat(text, sizeof text, format, arguments);
    va_end(arguments);
    tell(warnings, text);
}

void run_warnings_free(struct run_warnings *warnings) {
    string_table_free(&warnings->of_report);
    string_table_free(&warnings->told);
}
