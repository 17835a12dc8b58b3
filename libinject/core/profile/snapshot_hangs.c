#include "core/profile/snapshot_hangs.h"

#include "core/profile/snapshot_stacks.h"

static void fields_suspect(struct snapshot_fields *fields, struct event_suspect *suspect) {
    field_u32(fields, &suspect->kind);
    field_string(fields, &suspect->name);
    field_string(fields, &suspect->range);
    field_stack(fields, &suspect->stack);

    field_u32(fields, &suspect->device);
    field_u32(fields, &suspect->stream);
    field_u32(fields, &suspect->flags);
    field_u64(fields, &suspect->count);
    field_u64(fields, &suspect->age_ns);
}

static void row_hang(struct snapshot_fields *fields, struct profile_hang *hang) {
    struct event_hang *facts = &hang->facts;
    field_u64(fields, &facts->age_ns);
    field_u64(fields, &facts->suspect_count);
    field_u64(fields, &facts->later_count);
    field_u32(fields, &facts->has_unseen);

    field_u64(fields, &facts->blocked.age_ns);
    field_string(fields, &facts->blocked.name);
    field_string(fields, &facts->blocked.range);
    field_stack(fields, &facts->blocked.stack);

    size_t count = field_count(fields, hang->suspects.count);
    if (count > HANG_MAX_ROWS) {
        fields->malformed = true;
        return;
    }
    if (!profile_check(fields->profile, vector_extend(&hang->suspects, count)))
        return;

    for (size_t i = 0; i < count; i++)
        fields_suspect(fields, &hang->suspects.items[i]);
    field_u32(fields, &facts->blocked.may_be_loading);
}

void snapshot_write_hang(struct snapshot_fields *fields, uint32_t process) {
    field_reference(fields, ROW_PROCESS, &process);
    row_hang(fields, &fields->profile->processes.items[process].hang);
}

uint32_t snapshot_absorb_hang(struct snapshot_fields *fields) {
    uint32_t process = PROFILE_NONE;
    field_reference(fields, ROW_PROCESS, &process);
    if (fields->malformed)
        return PROFILE_NONE;

    struct profile_hang stored = {0};
    row_hang(fields, &stored);
    if (fields->malformed) {
        vector_free(&stored.suspects);
        return PROFILE_NONE;
    }

    struct profile_hang *hang = &fields->profile->processes.items[process].hang;
    vector_free(&hang->suspects);
    *hang = stored;
    return 0;
}
