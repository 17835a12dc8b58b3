#include "inject/trace/journal.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define MAX_SPARE_CHUNKS 256
/* With this many filled chunks, the worker is woken. */
#define BACKLOG_CHUNKS 16
#define FULL_WAIT_NS (500 * MILLISECOND_NS)
#define STUCK_PAUSE_NS (5 * SECOND_NS)

void journals_init(struct journals *journals, uint64_t max_bytes) {
    *journals = (struct journals){.max_chunks = SIZE_MAX / 2};
    if (max_bytes)
        journals->max_chunks = MAX(max_bytes / JOURNAL_CHUNK_BYTES, 2 * BACKLOG_CHUNKS);

    monitor_init(&journals->monitor);
    journals->uses_counter = ticks_use_counter();
    tick_converter_update(&journals->converter, journals->uses_counter);
}

/* Locked. The chunk that each thread is writing does not count against the cap. */
static size_t filled_chunks(const struct journals *journals) {
    return subtract_or_zero(journals->chunks_in_use, journals->all.count);
}

bool journals_await_worker(struct monitor *monitor, uint64_t *stuck_until_ns) {
    uint64_t now_ns = clock_now_ns();
    if (now_ns < *stuck_until_ns)
        return false;

    if (!monitor_wait_until(monitor, now_ns + FULL_WAIT_NS))
        *stuck_until_ns = now_ns + STUCK_PAUSE_NS;
    return true;
}

/* Locked. */
static bool wait_for_room(struct journals *journals) {
    if (filled_chunks(journals) >= BACKLOG_CHUNKS && !journals->wakes_worker) {
        journals->wakes_worker = true;
        monitor_notify(&journals->monitor);
    }

    while (filled_chunks(journals) >= journals->max_chunks)
        if (!journals_await_worker(&journals->monitor, &journals->stuck_until_ns))
            return false;
    return true;
}

/* Not from the allocator, which a signal handler that pushes a range may have interrupted. */
static struct chunk *chunk_map(void) {
    void *pages = mmap(NULL, sizeof(struct chunk), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

static struct chunk *chunk_take(struct journals *journals) {
    monitor_lock(&journals->monitor);
    if (!wait_for_room(journals)) {
        monitor_unlock(&journals->monitor);
        return NULL;
    }

    struct chunk *chunk = journals->spare;
    if (chunk) {
        journals->spare = chunk->next;
        journals->spare_count--;
    } else {
        chunk = chunk_map();
    }
    if (chunk)
        journals->chunks_in_use++;

    monitor_unlock(&journals->monitor);
    if (!chunk)
        return NULL;

    atomic_init(&chunk->next, NULL);
    atomic_init(&chunk->used_bytes, 0);
    return chunk;
}

static void chunk_give_back(struct journals *journals, struct chunk *chunk) {
    monitor_lock(&journals->monitor);
    if (filled_chunks(journals) >= journals->max_chunks)
        monitor_notify(&journals->monitor);
    journals->chunks_in_use--;

    bool is_kept = journals->spare_count < MAX_SPARE_CHUNKS;
    if (is_kept) {
        chunk->next = journals->spare;
        journals->spare = chunk;
        journals->spare_count++;
    }
    monitor_unlock(&journals->monitor);

    if (!is_kept)
        munmap(chunk, sizeof *chunk);
}

/* Gives the journal its first chunk, and shows it to the worker. */
static bool journal_enlist(struct journals *journals, struct journal *journal) {
    struct chunk *chunk = chunk_take(journals);
    if (!chunk)
        return false;

    *journal = (struct journal){
        .tail = chunk,
        .thread = atomic_fetch_add(&journals->thread_count, 1) + 1,
        .uses_counter = journals->uses_counter,
        .owner = journals,
        .head = chunk,
    };

    monitor_lock(&journals->monitor);
    bool is_listed = vector_push(&journals->all, journal);
    monitor_unlock(&journals->monitor);

    if (!is_listed)
        chunk_give_back(journals, chunk);
    return is_listed;
}

struct journal *journal_open(struct journals *journals) {
    struct journal *journal = aligned_alloc(_Alignof(struct journal), sizeof *journal);
    if (journal && journal_enlist(journals, journal))
        return journal;

    free(journal);
    journals->dropped++;
    return NULL;
}

void journal_close(struct journal *journal) {
    journal->closed = true;
}

bool journal_grow(struct journal *journal) {
    int saved_errno = errno;
    struct chunk *chunk = chunk_take(journal->owner);
    errno = saved_errno;
    if (!chunk) {
        journal->owner->dropped++;
        return false;
    }

    journal->tail->next = chunk;
    journal->tail = chunk;
    journal->tail_bytes = 0;
    return true;
}

void journals_wake(struct journals *journals) {
    monitor_lock(&journals->monitor);
    journals->wakes_worker = true;
    monitor_notify(&journals->monitor);
    monitor_unlock(&journals->monitor);
}

void journals_sleep_until(struct journals *journals, uint64_t deadline_ns) {
    monitor_lock(&journals->monitor);
    while (!journals->wakes_worker && monitor_wait_until(&journals->monitor, deadline_ns))
        continue;
    journals->wakes_worker = false;
    monitor_unlock(&journals->monitor);
}

static uint64_t call_start_of(const struct journal *journal) {
    uint64_t wait_start_ns = journal->wait_start_ns;
    return wait_start_ns ? wait_start_ns : journal->call_start_ns;
}

/* A call that returns while it is being read counts as none. */
static struct call_in_progress call_of(const struct journal *journal) {
    struct call_in_progress call = {.start_ns = call_start_of(journal), .thread = journal->thread};
    call.is_wait = call.start_ns == journal->wait_start_ns;
    call.may_load_code = call.start_ns == journal->loading_start_ns;
    if (call.start_ns == journal->named_start_ns) {
        call.name = journal->call_name;
        call.stack = journal->call_stack;
    }

    if (call.start_ns != call_start_of(journal))
        call.start_ns = 0;
    return call;
}

struct call_in_progress journals_oldest_call(struct journals *journals) {
    struct call_in_progress oldest = {0};
    monitor_lock(&journals->monitor);
    VECTOR_FOR_EACH (journal, &journals->all) {
        struct call_in_progress call = call_of(*journal);
        if (call.start_ns && (!oldest.start_ns || call.start_ns < oldest.start_ns))
            oldest = call;
    }
    monitor_unlock(&journals->monitor);
    return oldest;
}

/* False when memory ran out. */
static bool list_other_calls(const struct journal *journal, struct calls_in_progress *calls) {
    struct call_in_progress other = {journal->other_start_ns, journal->thread};
    other.name = journal->other_name;
    bool is_in_other = other.start_ns && other.start_ns == journal->other_start_ns;
    if (is_in_other && !vector_push(&calls->others, other))
        return false;

    struct call_in_progress wait = call_of(journal);
    if (wait.start_ns && wait.is_wait)
        return vector_push(&calls->others, wait);
    return true;
}

bool journals_list_calls(struct journals *journals, struct calls_in_progress *calls) {
    calls->correlations.count = 0;
    calls->earliest_ns = UINT64_MAX;
    calls->others.count = 0;

    monitor_lock(&journals->monitor);
    bool has_room = vector_reserve(&calls->correlations, journals->all.count);
    VECTOR_FOR_EACH (journal, &journals->all) {
        uint64_t start_ns = (*journal)->call_start_ns;
        if (start_ns && vector_push(&calls->correlations, (*journal)->call_correlation))
            calls->earliest_ns = MIN(calls->earliest_ns, start_ns);
        if (!list_other_calls(*journal, calls))
            has_room = false;
    }
    monitor_unlock(&journals->monitor);
    return has_room;
}

static const struct entry *journal_next_entry(const struct journal *journal) {
    return (const struct entry *)(journal->head->bytes + journal->head_bytes);
}

/* The oldest entry that has not been read, or NULL. */
static const struct entry *journal_peek(struct journal *journal) {
    for (;;) {
        /* Once there is a next chunk, this one's size is final; so look in this order. */
        struct chunk *next = journal->head->next;
        if (journal->head_bytes < journal->head->used_bytes)
            return journal_next_entry(journal);
        if (!next)
            return NULL;

        chunk_give_back(journal->owner, journal->head);
        journal->head = next;
        journal->head_bytes = 0;
    }
}

static void journal_free(struct journals *journals, struct journal *journal) {
    monitor_lock(&journals->monitor);
    for (size_t i = 0; i < journals->all.count; i++) {
        if (journals->all.items[i] == journal) {
            journals->all.items[i] = *vector_last(&journals->all);
            journals->all.count--;
        }
    }
    monitor_unlock(&journals->monitor);

    chunk_give_back(journals, journal->head);
    free(journal);
}

/* Returns the journal whose next entry is oldest, and the ticks up to which it stays so. Journals
 * that have nothing before the horizon leave the list that is being read. */
static struct journal *pick_oldest(struct journals *journals, uint64_t horizon_ticks,
                                   uint64_t *until_ticks) {
    struct journal *oldest = NULL;
    uint64_t oldest_ticks = horizon_ticks;
    *until_ticks = horizon_ticks;

    for (size_t i = journals->reading.count; i--;) {
        struct journal *journal = journals->reading.items[i];
        bool closed = journal->closed; /* before the peek, or its last entry could be missed */
        const struct entry *entry = journal_peek(journal);

        if (!entry || entry->ticks > horizon_ticks) {
            journals->reading.items[i] = *vector_last(&journals->reading);
            journals->reading.count--;
            if (!entry && closed)
                journal_free(journals, journal);
        } else if (entry->ticks <= oldest_ticks) {
            *until_ticks = oldest_ticks;
            oldest_ticks = entry->ticks;
            oldest = journal;
        } else {
            *until_ticks = MIN(*until_ticks, entry->ticks);
        }
    }
    return oldest;
}

/* The worker reads from a copy of the list, so that threads can come meanwhile. */
static bool begin_reading(struct journals *journals) {
    monitor_lock(&journals->monitor);
    journals->reading.count = 0;
    bool has_room = vector_reserve(&journals->reading, journals->all.count);
    if (has_room)
        VECTOR_FOR_EACH (journal, &journals->all)
            journals->reading.items[journals->reading.count++] = *journal;
    monitor_unlock(&journals->monitor);
    return has_room;
}

static void deliver_until(struct journal *journal, const struct tick_converter *converter,
                          uint64_t until_ticks, entry_receiver *deliver, void *context) {
    /* Each read of a cache line that the writer writes stalls the writer, so these two are read
     * once for a run of entries. */
    uint32_t thread = journal->thread;
    uint32_t used_bytes = journal->head->used_bytes;

    while (journal->head_bytes < used_bytes) {
        const struct entry *entry = journal_next_entry(journal);
        if (entry->ticks > until_ticks)
            return;

        deliver(context, thread, entry, ticks_to_ns(converter, entry->ticks));
        journal->head_bytes += entry->size_bytes;
    }
}

bool journals_drain(struct journals *journals, entry_receiver *deliver, void *context) {
    uint64_t horizon_ticks = tick_converter_update(&journals->converter, journals->uses_counter);
    if (!begin_reading(journals))
        return false;

    for (;;) {
        uint64_t until_ticks;
        struct journal *journal = pick_oldest(journals, horizon_ticks, &until_ticks);
        if (!journal)
            return true;
        deliver_until(journal, &journals->converter, until_ticks, deliver, context);
    }
}
