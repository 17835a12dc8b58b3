#include "inject/counters/pc_tally.h"

#include "inject/sass/wait_causes.h"
#include "inject/trace/emitter.h"

/* One function's samples, by the instructions of its kernel. */
struct listing {
    struct sampled_function function;
    uint64_t start; /* of the function, in the kernel's code */
    struct kernel_code code;
    struct wait_search search;
    struct map rows; /* struct event_pc_samples, by offset */
};

static uint64_t sample_count(const struct pc_counts *counts) {
    uint64_t sum = 0;
    for (int reason = 0; reason < STALL_REASON_COUNT; reason++)
        sum += counts->sampled[reason];
    return sum;
}

void pc_tally_add(struct pc_tally *tally, uint64_t cubin, const char *function, uint64_t offset,
                  const struct pc_counts *counts) {
    uint64_t count = sample_count(counts);
    if (!count)
        return;
    tally->totals.samples += count;

    uint32_t name = STRING_NONE;
    if (function && *function)
        name = string_table_add_text(&tally->names, function);
    if (name == STRING_NONE ||
        !vector_push(&tally->records, (struct pc_record){cubin, name, offset, *counts}))
        tally->totals.unattributed += count;
}

/* Without its cubin, a function has no instructions, and its samples keep CUPTI's offsets. */
static void listing_init(struct listing *listing, struct cubin_store *cubins, uint64_t crc,
                         const char *function) {
    *listing = (struct listing){.function.cubin = crc, .rows = MAP_OF(struct event_pc_samples)};
    struct event_bytes bytes = cubin_store_use(cubins, crc);
    struct cubin cubin;
    struct code_place place;

    if (cubin_open(&cubin, bytes.data, bytes.size) && code_place_find(&cubin, function, &place)) {
        function = place.kernel;
        listing->start = place.start;
        if (!kernel_code_read(&listing->code, &cubin, place.section) ||
            !wait_search_init(&listing->search, &listing->code))
            kernel_code_free(&listing->code);
        triton_cache_add_callers(&cubins->triton_cache, crc, &cubin, &place, &listing->code);
    }

    listing->search.code = &listing->code;
    listing->function.symbol = symbol_intern(function)->id;
    listing->function.registers = listing->code.registers;
}

static void listing_free(struct listing *listing) {
    map_free(&listing->rows);
    wait_search_free(&listing->search);
    kernel_code_free(&listing->code);
}

/* Divides the samples among their causes. Those of a cause that finds no memory stay where they
 * are.
 */
static void charge(struct listing *listing, struct event_pc_samples *waiter, uint32_t index,
                   enum stall_reason reason, uint32_t count) {
    uint32_t causes[MAX_WAIT_CAUSES];
    size_t cause_count = wait_search_causes(&listing->search, index, reason, causes);

    for (size_t i = 0; i < cause_count; i++) {
        uint32_t part = count / (uint32_t)(cause_count - i);
        if (!part)
            continue;

        struct event_pc_samples *cause =
            map_insert(&listing->rows, (uint64_t)causes[i] * SASS_INSTRUCTION_BYTES);
        if (!cause)
            break;
        cause->charged[reason] += part;
        count -= part;
    }
    waiter->charged[reason] += count;
}

static bool listing_add(struct listing *listing, const struct pc_record *record) {
    uint32_t offset = (uint32_t)(listing->start + record->offset);
    struct event_pc_samples *row = map_insert(&listing->rows, offset);
    if (!row)
        return false;

    row->unissued += record->counts.unissued;
    for (int reason = 0; reason < STALL_REASON_COUNT; reason++) {
        uint32_t count = record->counts.sampled[reason];
        row->sampled[reason] += count;
        if (count)
            charge(listing, row, offset / SASS_INSTRUCTION_BYTES, reason, count);
    }
    return true;
}

/* The file becomes a symbol's id. */
static struct source_line as_symbol(const struct kernel_code *code, struct source_line line) {
    if (line.file)
        line.file = symbol_intern(string_table_text(&code->files, line.file))->id;
    return line;
}

static struct instruction instruction_at(const struct kernel_code *code, uint32_t offset) {
    uint32_t index = offset / SASS_INSTRUCTION_BYTES;
    if (index >= code->count)
        return (struct instruction){offset};

    return (struct instruction){
        .offset = offset,
        .kind = code->instructions[index].kind,
        .mnemonic = symbol_intern(code->instructions[index].mnemonic)->id,
        .source = as_symbol(code, code->lines[index].source),
        .innermost = as_symbol(code, code->lines[index].innermost),
    };
}

static void attach_strings(struct event *event, void *copy, struct emitter *emitter) {
    struct sampled_function *function = &event->pc_samples.function;
    struct instruction *instruction = &event->pc_samples.instruction;
    function->symbol = emitter_symbol(emitter, function->symbol);
    instruction->mnemonic = emitter_symbol(emitter, instruction->mnemonic);
    instruction->source.file = emitter_symbol(emitter, instruction->source.file);
    instruction->innermost.file = emitter_symbol(emitter, instruction->innermost.file);
}

static void listing_publish(struct listing *listing) {
    MAP_FOR_EACH (struct event_pc_samples, row, &listing->rows) {
        row->function = listing->function;
        row->instruction = instruction_at(&listing->code, (uint32_t)map_key_of(row));
        tracer_record(&(struct rare_event){
            .event = {.type = EVENT_PC_SAMPLES, .pc_samples = *row},
            .attach = attach_strings,
        });
    }
}

static int compare_functions(const void *a, const void *b) {
    const struct pc_record *first = a;
    const struct pc_record *second = b;
    if (first->cubin != second->cubin)
        return COMPARE(first->cubin, second->cubin);
    return COMPARE(first->function, second->function);
}

/* Takes the records from `next` on that are of one function. Returns the index after them. */
static size_t publish_function(struct pc_tally *tally, struct cubin_store *cubins, size_t next) {
    const struct pc_record *records = tally->records.items;
    const struct pc_record *first = &records[next];
    struct listing listing;
    listing_init(&listing, cubins, first->cubin, string_table_text(&tally->names, first->function));

    for (; next < tally->records.count && !compare_functions(first, &records[next]); next++)
        if (!listing_add(&listing, &records[next]))
            tally->totals.unattributed += sample_count(&records[next].counts);

    listing_publish(&listing);
    listing_free(&listing);
    return next;
}

/* The worker alone knows where the recording is. */
static void save_cubins(struct event *event, void *copy, struct emitter *emitter) {
    struct cubin_store *cubins;
    memcpy((void *)&cubins, copy, sizeof(struct cubin_store *));
    cubin_store_save(cubins);
}

void pc_tally_publish(struct pc_tally *tally, struct cubin_store *cubins) {
    vector_sort(&tally->records, compare_functions);
    for (size_t next = 0; next < tally->records.count;)
        next = publish_function(tally, cubins, next);

    if (tally->totals.samples || tally->totals.overflows)
        tracer_record(&(struct rare_event){
            .event = {.type = EVENT_PC_TOTALS, .pc_totals = tally->totals},
            .pieces = {{(const char *)&cubins, sizeof(struct cubin_store *)}},
            .attach = save_cubins,
        });

    string_table_free(&tally->names);
    vector_free(&tally->records);
    *tally = (struct pc_tally){0};
}
