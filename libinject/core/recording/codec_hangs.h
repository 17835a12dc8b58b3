/* The fields of EVENT_SUSPECT and EVENT_HANG. Part of codec.c. */
#pragma once

#include "core/recording/codec_fields.h"

ALWAYS_INLINE void fields_suspect(struct fields *fields, struct event_suspect *suspect) {
    field_u32(fields, &suspect->kind);
    field_u32(fields, &suspect->name);
    field_u32(fields, &suspect->range);
    field_u32(fields, &suspect->stack);

    field_u32(fields, &suspect->device);
    field_u32(fields, &suspect->stream);
    field_u32(fields, &suspect->flags);
    field_u64(fields, &suspect->count);
    field_u64(fields, &suspect->age_ns);
}

ALWAYS_INLINE void fields_hang(struct fields *fields, struct event_hang *hang) {
    field_u64(fields, &hang->age_ns);
    field_u64(fields, &hang->suspect_count);
    field_u64(fields, &hang->later_count);
    field_u32(fields, &hang->has_unseen);

    field_u64(fields, &hang->blocked.age_ns);
    field_u32(fields, &hang->blocked.name);
    field_u32(fields, &hang->blocked.range);
    field_u32(fields, &hang->blocked.stack);
    field_u32(fields, &hang->blocked.may_be_loading);
}

ALWAYS_INLINE void fields_hang_event(struct fields *fields, struct event *event) {
    field_u64(fields, &event->time_ns);
    if (event->type == EVENT_SUSPECT)
        fields_suspect(fields, &event->suspect);
    else
        fields_hang(fields, &event->hang);
}
