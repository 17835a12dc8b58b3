/* The test program's commands for threads, children, signals, files and the ways to end. */
#include <dlfcn.h>
#include <fcntl.h>
#include <locale.h>
#include <malloc.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "app.h"

static pthread_t threads[2048];
static _Atomic size_t thread_count;
static const struct command *_Atomic alarm_opener;

static void do_repeat(const struct command *command) {
    for (int64_t left = argument_number(command); left > 0; left--)
        run_block(command);
}

static void do_until(const struct command *command) {
    while (access(argument(command), F_OK) != 0)
        run_block(command);
}

static void *thread_main(void *opener) {
    static atomic_int named_count;
    char name[16];
    if (has_option(opener, "numbered"))
        (void)snprintf(name, sizeof name, "%s%d", argument(opener),
                       atomic_fetch_add(&named_count, 1));
    else
        (void)snprintf(name, sizeof name, "%s", argument(opener));
    prctl(PR_SET_NAME, name);

    if (!has_option(opener, "idle"))
        join_cuda(opener);
    run_block(opener);
    return NULL;
}

static void do_thread(const struct command *command) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    if (has_option(command, "stack_kb"))
        pthread_attr_setstacksize(&attributes, option_number(command, "stack_kb", 0) * 1024);

    if (pthread_create(&threads[thread_count++], &attributes, thread_main, (void *)command))
        fake_violation("a thread could not start");
    pthread_attr_destroy(&attributes);
}

static void do_join(const struct command *command) {
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
}

static void do_fork(const struct command *command) {
    pid_t child = fork();
    if (child == 0) {
        run_block(command);
        exit(0);
    }

    int status = 0;
    waitpid(child, &status, 0);
    if (status)
        fake_violation("a child failed");
}

static void run_exit_block(int status, void *opener) {
    run_block(opener);
}

static void do_at_exit(const struct command *command) {
    on_exit(run_exit_block, (void *)command);
}

static void run_alarm_block(int signal) {
    run_block(alarm_opener);
}

static void do_on_alarm(const struct command *command) {
    alarm_opener = command;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = run_alarm_block}, NULL);

    int64_t period_us = argument_number(command);
    struct timeval period = {period_us / 1000000, period_us % 1000000};
    setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL);
}

static void do_plugin(const struct command *command) {
    void *plugin = dlopen("plugin.so", RTLD_NOW);
    __typeof__(&plugin_run) run = dlsym(plugin, "plugin_run");
    run(run_block, command);
    dlclose(plugin);
}

static void do_call(const struct command *command) {
    void *library = dlopen(command->words[1], RTLD_NOW);
    int (*function)(void) = dlsym(library, command->words[2]);
    function();
}

static void do_sleep(const struct command *command) {
    fake_sleep(argument_number(command) * MILLISECOND_NS);
}

static void do_step_clock(const struct command *command) {
    fake_step_clock(argument_number(command) * (int64_t)SECOND_NS);
}

static void do_await(const struct command *command) {
    while (access(argument(command), F_OK) != 0)
        usleep(2000);
}

static void do_touch(const struct command *command) {
    close(creat(argument(command), 0600));
}

static void do_say(const struct command *command) {
    (void)puts(argument(command));
    (void)fflush(stdout);
}

/* Prints the most memory that the process has had, in kB. */
static void do_say_peak(const struct command *command) {
    static const char label[] = "VmHWM:";
    FILE *file = fopen("/proc/self/status", "re");
    if (!file)
        return;

    char line[256];
    while (fgets(line, sizeof line, file))
        if (strncmp(line, label, strlen(label)) == 0)
            printf("%lu\n", strtoul(line + strlen(label), NULL, 10));
    (void)fclose(file);
}

/* The bytes that have been allocated and not freed. Before glibc 2.33, they count only to 2 GB. */
static void do_say_heap(const struct command *command) {
#if __GLIBC_PREREQ(2, 33)
    struct mallinfo2 heap = mallinfo2();
#else
    struct mallinfo heap = mallinfo();
#endif
    size_t bytes = heap.uordblks + heap.hblkhd;
    printf("%zu\n", bytes);
}

static void do_chdir(const struct command *command) {
    if (chdir(argument(command)) != 0)
        fake_violation("there is no such directory");
}

static void do_locale(const struct command *command) {
    if (!setlocale(LC_ALL, argument(command)))
        fake_violation("there is no such locale");
}

/* Closes every descriptor, as a daemon does, and opens the file under all the low numbers. */
static void do_take_descriptors(const struct command *command) {
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);

    int descriptor = 0;
    while (descriptor >= 0 && descriptor < 256)
        descriptor = open(argument(command), O_WRONLY | O_CREAT | O_APPEND, 0600);
}

static void do_exit(const struct command *command) {
    exit((int)argument_number(command));
}

static void do_exit_at_once(const struct command *command) {
    _exit((int)argument_number(command));
}

static void do_signal(const struct command *command) {
    kill(getpid(), (int)argument_number(command));
}

static void do_exec(const struct command *command) {
    execvp(argument(command), command->words + 1);
}

static void do_end_thread(const struct command *command) {
    pthread_exit(NULL);
}

/* Takes effect at this thread's next cancellation point. */
static void do_cancel(const struct command *command) {
    pthread_cancel(pthread_self());
}

const struct verb process_verbs[] = {
    {"repeat", do_repeat, .opens_block = true}, /* N */
    {"until", do_until, .opens_block = true},   /* FILE */
    {"thread", do_thread,
     .opens_block = true}, /* NAME [device=N] [idle=1] [stack_kb=N] [numbered=1] */
    {"fork", do_fork, .opens_block = true},
    {"at_exit", do_at_exit, .opens_block = true},
    {"on_alarm", do_on_alarm, .opens_block = true}, /* PERIOD_US */
    {"plugin", do_plugin, .opens_block = true},

    {"join", do_join},
    {"call", do_call},             /* LIBRARY FUNCTION */
    {"sleep", do_sleep},           /* MS */
    {"step_clock", do_step_clock}, /* SECONDS */
    {"await", do_await},           /* FILE */
    {"touch", do_touch},           /* FILE */
    {"say", do_say},               /* TEXT */
    {"say_peak", do_say_peak},
    {"say_heap", do_say_heap},
    {"chdir", do_chdir},                       /* DIRECTORY */
    {"locale", do_locale},                     /* NAME */
    {"take_descriptors", do_take_descriptors}, /* FILE */

    {"exit", do_exit},          /* STATUS */
    {"_exit", do_exit_at_once}, /* STATUS */
    {"signal", do_signal},      /* NUMBER */
    {"exec", do_exec},          /* PROGRAM [WORD...] */
    {"end_thread", do_end_thread},
    {"cancel", do_cancel},
    {0},
};
