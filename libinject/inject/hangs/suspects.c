#include "inject/hangs/suspects.h"

#include "base/text.h"

/* A launch waits for the GPU only behind a full queue. */
#define LEAST_FULL_QUEUE 32

#define NO_BUFFER UINT32_MAX

struct holders {
    size_t count;
    size_t first; /* indexes into the ledger's launches */
    size_t last;
    uint32_t buffer; /* that they were seen in, or NO_BUFFER */
};

static bool is_known_unfinished(const struct open_launch *launch,
                                const struct evidence_of_work *evidence) {
    if (launch->was_voided)
        return true;

    return launch->call.end_ns + EVIDENCE_AGE_NS < evidence->flushed_ns &&
           evidence->withheld->shows_times && withheld_open_launch(evidence->withheld, launch->id);
}

static uint32_t oldest_held_buffer(const struct ledger *ledger, const struct withheld *withheld) {
    uint32_t buffer = NO_BUFFER;
    VECTOR_FOR_EACH (launch, &ledger->launches) {
        const struct withheld_launch *seen = withheld_open_launch(withheld, launch->id);
        if (seen)
            buffer = MIN(buffer, seen->buffer);
    }
    return buffer;
}

/* A launch whose record was not seen may have it in any buffer. */
static struct holders find_holders(const struct ledger *ledger,
                                   const struct evidence_of_work *evidence) {
    struct holders holders = {.buffer = oldest_held_buffer(ledger, evidence->withheld)};
    for (size_t i = 0; evidence->flushed_ns && i < ledger->launches.count; i++) {
        const struct open_launch *launch = &ledger->launches.items[i];
        const struct withheld_launch *seen = withheld_open_launch(evidence->withheld, launch->id);
        if (!launch->is_traced || launch->call.end_ns < ledger->settled_ns ||
            (seen && seen->buffer != holders.buffer))
            continue;

        if (!holders.count)
            holders.first = i;
        holders.last = i;
        holders.count++;
    }
    return holders;
}

static bool has_bit(uint64_t bits, uint32_t buffer) {
    if (buffer == NO_BUFFER)
        return bits != 0;
    return bits >> buffer & 1;
}

static void blame_holders(const struct ledger *ledger, const struct evidence_of_work *evidence,
                          struct suspects *suspects) {
    struct holders holders = find_holders(ledger, evidence);
    if (!holders.count)
        return;

    const struct open_launch *first = &ledger->launches.items[holders.first];
    const struct open_launch *last = &ledger->launches.items[holders.last];
    if (last->call.end_ns + EVIDENCE_AGE_NS >= evidence->flushed_ns)
        return; /* recent work explains it */

    const struct withheld *withheld = evidence->withheld;
    bool was_seen = holders.buffer != NO_BUFFER;
    bool has_calls = was_seen ? has_bit(withheld->with_calls, holders.buffer)
                              : evidence->blocked.start_ns && !evidence->blocked.is_wait;
    suspects->has_unseen =
        has_bit(withheld->with_strangers, holders.buffer) || (!was_seen && !evidence->is_recording);

    suspects->count = holders.last + 1;
    suspects->is_proven = holders.count == 1 && !suspects->has_unseen && !has_calls;
    suspects->begun_ns = first->call.start_ns;
    suspects->situation = hash_combine(last->id, holders.count);
}

static void blame_known_unfinished(const struct ledger *ledger,
                                   const struct evidence_of_work *evidence,
                                   struct suspects *suspects) {
    for (size_t i = 0; i < ledger->launches.count; i++) {
        const struct open_launch *launch = &ledger->launches.items[i];
        if (!is_known_unfinished(launch, evidence))
            continue;

        const struct withheld_launch *seen = withheld_open_launch(evidence->withheld, launch->id);
        *suspects = (struct suspects){
            .count = i + 1,
            .is_proven = true,
            .begun_ns = launch->call.start_ns,
            .situation = hash_combine(launch->id, seen ? seen->node : 0),
        };
        return;
    }
}

static size_t count_launches_before(const struct ledger *ledger, uint64_t time_ns) {
    size_t count = ledger->launches.count;
    while (count && ledger->launches.items[count - 1].call.start_ns > time_ns)
        count--;
    return count;
}

/* Whether the call would have returned if the GPU had nothing to do. */
static bool waits_for_gpu(const struct call_in_progress *call, size_t launches_before) {
    if (call->is_wait)
        return true;
    if (call->may_load_code)
        return launches_before > 0; /* lazy loading waits for all work of the context */
    if (!call->name)
        return launches_before >= LEAST_FULL_QUEUE;
    if (text_starts_with(call->name, "cuMemcpy") || text_starts_with(call->name, "cuMemset") ||
        text_starts_with(call->name, "cuMemFree"))
        return launches_before > 0;
    return false;
}

static void blame_blocked_call(const struct ledger *ledger, const struct evidence_of_work *evidence,
                               struct suspects *suspects) {
    const struct call_in_progress *call = &evidence->blocked;
    if (!call->start_ns)
        return;

    /* Until it is overdue, a launch that may be loading only bears out other evidence. */
    if (evidence->is_usual_load && !suspects->begun_ns)
        return;

    size_t count = count_launches_before(ledger, call->start_ns);
    suspects->has_blocked = waits_for_gpu(call, count);
    if (!suspects->has_blocked || suspects->begun_ns)
        return;

    suspects->count = count;
    suspects->may_be_loading = call->may_load_code;
    suspects->begun_ns = call->start_ns;
    suspects->situation = call->start_ns;
}

struct suspects suspects_find(const struct ledger *ledger,
                              const struct evidence_of_work *evidence) {
    struct suspects suspects = {0};
    blame_known_unfinished(ledger, evidence, &suspects);
    if (!suspects.begun_ns)
        blame_holders(ledger, evidence, &suspects);
    blame_blocked_call(ledger, evidence, &suspects);

    const struct open_launch *first = suspects.count ? ledger->launches.items : NULL;
    uint64_t before_ns = UINT64_MAX;
    if (suspects.is_proven)
        before_ns = ledger->launches.items[suspects.count - 1].call.start_ns;
    if (ledger_may_lack(ledger, first ? first->stream : NULL, before_ns))
        suspects.has_unseen = true;

    suspects.situation = hash_combine(suspects.situation, first ? first->id : 0);
    for (size_t i = 0; i < suspects.count; i++)
        suspects.usual_ns += ledger->launches.items[i].likeness->time_ns;
    return suspects;
}
