#include "tool/watch/latest.h"

#include <sys/stat.h>

#include "core/profile/snapshot.h"
#include "core/recording/bundle.h"
#include "core/recording/layout.h"
#include "tool/runs/load.h"

/* More than a process records in the second before its first snapshot. */
#define MOST_BYTES_READ_WHOLE (32 << 20)

static int accept_event(void *context, const struct event *event) {
    struct latest *latest = context;
    if (fact_is(event, SNAPSHOT_TIME_FACT)) {
        latest->time_ns = fact_as_number(event);
    } else if (event->type == EVENT_SNAPSHOT) {
        buffer_truncate(&latest->snapshot, 0);
        buffer_append(&latest->snapshot, event->bytes.data, event->bytes.size);
    }
    return 0;
}

static int check_regular(const char *path, uint64_t *size_bytes, struct error *error) {
    if (bundle_has_member(path, size_bytes))
        return 0;

    struct stat status;
    if (lstat(path, &status))
        return error_from_errno(error, "cannot read", path);
    if (!S_ISREG(status.st_mode))
        return error_set(error, EINVAL, "%s is not a regular file", path);
    *size_bytes = (uint64_t)status.st_size;
    return 0;
}

static int read_beside(const char *recording, struct latest *latest, struct error *error) {
    char path[PATH_MAX];
    int code = file_path(path, error, "%s" RECORDING_SNAPSHOT_SUFFIX, recording);
    if (!code)
        code = check_regular(path, &(uint64_t){0}, error);
    if (!code)
        code = recording_read(path, (struct event_sink){accept_event, latest},
                              &(struct recording_damage){0}, error);
    return code == -ENOENT || code == -ENOTDIR ? 0 : code;
}

/* Ends the loading, which would go on to look into the program's binaries. */
static int keep_profile(void *context, const char *file, const struct profile *profile,
                        struct error *error) {
    struct latest *latest = context;
    snapshot_encode(profile, &latest->snapshot);
    latest->is_final = profile->processes.items->complete;
    return -ECANCELED;
}

static int read_whole(const char *recording, struct latest *latest, struct error *error) {
    struct profile unused;
    profile_init(&unused);

    struct load_options options = {.each_process = keep_profile, .context = latest};
    int code = load_run(&unused, recording, &options, error);
    profile_free(&unused);
    return code == -ECANCELED ? 0 : code;
}

static int read_ended(const char *recording, struct latest *latest, struct error *error) {
    uint64_t size_bytes = 0;
    int code = check_regular(recording, &size_bytes, error);
    if (!code)
        code = recording_read_ending(recording, (struct event_sink){accept_event, latest}, error);
    latest->is_final = latest->snapshot.size;
    if (code || latest->is_final)
        return code;

    code = read_beside(recording, latest, error);
    if (code || latest->snapshot.size)
        return code;

    if (size_bytes > MOST_BYTES_READ_WHOLE)
        return error_set(error, EINVAL, "%s holds no aggregates; 'gpuprof report' reads its events",
                         recording);
    return read_whole(recording, latest, error);
}

int latest_read(const char *recording, bool is_live, struct latest *latest, struct error *error) {
    *latest = (struct latest){0};
    int code =
        is_live ? read_beside(recording, latest, error) : read_ended(recording, latest, error);
    if (code)
        return code;
    return buffer_check(&latest->snapshot, error);
}
