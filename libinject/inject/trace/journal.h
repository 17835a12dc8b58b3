/* Per-thread buffers of entries, which the program's threads append to without a lock and the
 * worker reads in time order.
 *
 * A journal is a list of chunks, with one writer and one reader. The writer publishes an entry by
 * storing its chunk's `used_bytes`, and is done with a chunk once it has set `next`. The reader
 * then gives that chunk back. Only taking and giving back a chunk need the lock. */
#pragma once

#include <stdatomic.h>

#include "base/thread.h"
#include "base/vector.h"
#include "inject/trace/ticks.h"

#define JOURNAL_CHUNK_BYTES (64U << 10)
#define JOURNAL_ENTRY_MAX_BYTES (48U << 10)

/* The head of an entry. Its payload follows. */
struct entry {
    uint16_t size_bytes; /* of the head and the payload; a multiple of 8 */
    uint8_t type;
    uint8_t flags;
    uint32_t small; /* the type says what it holds */
    uint64_t ticks;
};

struct chunk {
    _Atomic(struct chunk *) next;
    atomic_uint used_bytes;
    _Alignas(64) char bytes[JOURNAL_CHUNK_BYTES - 64];
};

struct journal {
    /* Set by the writer. */
    struct chunk *tail;
    uint32_t tail_bytes;
    uint32_t thread;
    bool uses_counter;
    struct journals *owner;
    atomic_uint call_correlation;   /* of the launching call that the thread is in */
    _Atomic uint64_t call_start_ns; /* when that call began; 0 if there is none */
    atomic_bool closed;

    /* For telling where a thread is blocked. The name and the stack are those of the call that
     * began at `named_start_ns`. */
    _Atomic uint64_t wait_start_ns;    /* of the wait that the thread is in; 0 if there is none */
    _Atomic uint64_t loading_start_ns; /* of the latest launch that may have had to load code */
    _Atomic uint64_t named_start_ns;
    _Atomic(const char *) call_name;
    atomic_uint call_stack;

    /* The outermost call that the thread is in, of those that neither launch nor wait. */
    _Atomic uint64_t other_start_ns; /* 0 if there is none */
    _Atomic(const char *) other_name;

    /* Set by the reader, on a cache line of their own. */
    _Alignas(64) struct chunk *head;
    uint32_t head_bytes;
};

struct journals {
    /* The monitor guards this group. The worker also sleeps on it between rounds. */
    struct monitor monitor;
    VECTOR(struct journal *) all;
    struct chunk *spare;
    size_t spare_count;
    size_t chunks_in_use;
    uint64_t stuck_until_ns; /* as in journals_await_worker */
    bool wakes_worker;       /* the worker should not wait for its timer */

    size_t max_chunks;
    atomic_uint thread_count;
    _Atomic uint64_t dropped; /* entries for which there was no room */
    bool uses_counter;

    /* Worker only. */
    struct tick_converter converter;
    VECTOR(struct journal *) reading;
};

/* A `max_bytes` of 0 sets no limit. */
void journals_init(struct journals *journals, uint64_t max_bytes);

/* A journal for the calling thread alone to write. NULL when memory ran out. */
struct journal *journal_open(struct journals *journals);

/* The worker frees the journal once it has read all of it. */
void journal_close(struct journal *journal);

/* The slow path of journal_begin. */
bool journal_grow(struct journal *journal);

static inline void prefetch_for_writing(const void *address) {
#if defined(__x86_64__)
    __asm__("prefetchw (%0)" : : "r"(address));
#else
    __builtin_prefetch(address, 1);
#endif
}

static inline size_t entry_size(size_t payload_bytes) {
    return (sizeof(struct entry) + payload_bytes + 7) & ~(size_t)7;
}

static inline void *entry_payload(const struct entry *entry) {
    return (void *)(entry + 1);
}

static inline bool journal_has_room(const struct journal *journal, size_t payload_bytes) {
    return journal->tail_bytes + entry_size(payload_bytes) <= sizeof journal->tail->bytes;
}

/* Starts an entry, or counts it as dropped and returns NULL. At the memory cap it waits briefly for
 * the worker first. An entry that is not committed leaves no trace. Keeps errno. */
static inline struct entry *journal_begin(struct journal *journal, uint8_t type,
                                          size_t payload_bytes) {
    if (UNLIKELY(!journal_has_room(journal, payload_bytes)) && !journal_grow(journal))
        return NULL;

    struct entry *entry = (struct entry *)(journal->tail->bytes + journal->tail_bytes);
    /* The worker was the last to read the coming cache lines, so they are asked for early. */
    prefetch_for_writing((char *)entry + 512);

    entry->size_bytes = (uint16_t)entry_size(payload_bytes);
    entry->type = type;
    entry->flags = 0;
    entry->small = 0;
    return entry;
}

static inline void journal_commit(struct journal *journal, struct entry *entry) {
    entry->ticks = ticks_now(journal->uses_counter);
    journal->tail_bytes += entry->size_bytes;
    atomic_store_explicit(&journal->tail->used_bytes, journal->tail_bytes, memory_order_release);
}

/* Around a launching call, whose records can reach the worker before its entry does. The call ends
 * only once that entry is published. */
static inline void journal_begin_call(struct journal *journal, uint32_t correlation,
                                      uint64_t start_ns) {
    atomic_store_explicit(&journal->call_correlation, correlation, memory_order_relaxed);
    atomic_store_explicit(&journal->call_start_ns, start_ns, memory_order_release);
}

static inline void journal_end_call(struct journal *journal) {
    atomic_store_explicit(&journal->call_start_ns, 0, memory_order_release);
}

/* For a call that may wait for the GPU, other than a launch of kernels. `name` must last. */
static inline void journal_name_call(struct journal *journal, const char *name, uint32_t stack,
                                     uint64_t start_ns) {
    atomic_store_explicit(&journal->call_name, name, memory_order_release);
    atomic_store_explicit(&journal->call_stack, stack, memory_order_release);
    atomic_store_explicit(&journal->named_start_ns, start_ns, memory_order_release);
}

/* `start_ns` is 0 as the wait ends. */
static inline void journal_set_wait(struct journal *journal, uint64_t start_ns) {
    atomic_store_explicit(&journal->wait_start_ns, start_ns, memory_order_release);
}

/* Around a recorded call that neither launches nor waits. `name` must last. */
static inline void journal_begin_other(struct journal *journal, const char *name,
                                       uint64_t start_ns) {
    if (atomic_load_explicit(&journal->other_start_ns, memory_order_relaxed))
        return;

    atomic_store_explicit(&journal->other_name, name, memory_order_release);
    atomic_store_explicit(&journal->other_start_ns, start_ns, memory_order_release);
}

static inline void journal_end_other(struct journal *journal, uint64_t start_ns) {
    if (atomic_load_explicit(&journal->other_start_ns, memory_order_relaxed) == start_ns)
        atomic_store_explicit(&journal->other_start_ns, 0, memory_order_release);
}

static inline void journal_set_loading(struct journal *journal, uint64_t start_ns) {
    atomic_store_explicit(&journal->loading_start_ns, start_ns, memory_order_release);
}

/* Waits, with the monitor locked, for the worker to make room. If the worker is stuck, say on a
 * dead disk, the program must not be: after one wait in vain this returns false at once, until
 * *stuck_until_ns. */
bool journals_await_worker(struct monitor *monitor, uint64_t *stuck_until_ns);

/* Ends the worker's sleep, or its next one. Any thread. */
void journals_wake(struct journals *journals);

/* The rest is for the worker. */

/* Returns early after journals_wake, or if entries pile up. */
void journals_sleep_until(struct journals *journals, uint64_t deadline_ns);

/* A call that has not returned. */
struct call_in_progress {
    uint64_t start_ns; /* 0 if there is none */
    uint32_t thread;
    uint32_t stack;
    const char *name; /* NULL for a launch of kernels, which has no stack here either */
    bool is_wait;
    bool may_load_code;
};

/* The calls that have begun, and are not in a journal yet. */
struct calls_in_progress {
    VECTOR(uint32_t) correlations;          /* of those that launch */
    uint64_t earliest_ns;                   /* of those too; UINT64_MAX if there is none */
    VECTOR(struct call_in_progress) others; /* the waits, and what else launches nothing */
};

/* False when memory ran out. */
bool journals_list_calls(struct journals *journals, struct calls_in_progress *calls);

/* Of the launching calls and the waits. */
struct call_in_progress journals_oldest_call(struct journals *journals);

typedef void entry_receiver(void *context, uint32_t thread, const struct entry *entry,
                            uint64_t time_ns);

/* Delivers the entries that were stamped before this call. An entry is published before its call
 * returns, so whatever happened before another thread's entry is delivered before it. False when
 * memory ran out. */
bool journals_drain(struct journals *journals, entry_receiver *deliver, void *context);
