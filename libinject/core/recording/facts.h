/* Facts that change between a recording's bytes and its readers. A snapshot holds its own copy of
 * the process's facts, so each change is made to that too. One thread per call. */
#pragma once

#include "base/buffer.h"
#include "core/recording/event.h"

#define FACT_COMMAND "command"

/* Precedes the command, and is "masked" or "whole". A command without it was recorded before there
 * was a mask, or comes from a trace, and is masked as it is read. */
#define FACT_COMMAND_LINE "command_line"

/* The process's own status, in decimal. Absent unless it ended through exit. */
#define FACT_EXIT_STATUS "exit_status"

/* How the command under `gpuprof run` ended: "0", "3" or "signal 9". */
#define FACT_JOB_STATUS "job_status"

/* Names the command, or the outermost profiled process, that the process descends from. */
#define FACT_LAUNCH "launch"

/* The part of the run that the events are of, as in "60.000 s to 90.000 s". Absent for all of it.
 */
#define FACT_PERIOD "period"

#define JOB_STATUS_BYTES 24

/* Stands between the reader and its sink. */
struct fact_filter {
    struct event_sink next;
    char job_status[JOB_STATUS_BYTES]; /* from the end of the file; empty if it has none */
    bool keeps_command;                /* FACT_COMMAND_LINE has come */
};

/* An event_sink's function. */
int fact_filter_accept(void *filter, const struct event *event);

bool fact_is(const struct event *event, const char *key);

/* The value of an EVENT_INFO, in decimal. 0 if it is no number. */
uint64_t fact_as_number(const struct event *event);
