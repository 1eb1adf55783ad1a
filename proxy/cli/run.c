/* gradpack run: holds a lease on the sidecar while the command runs, and ends the command if the sidecar
 * fails. */
#include "child.h"
#include "cli.h"
#include "join.h"
#include "preloadable.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <unistd.h>

static const char help[] =
    "Usage: gradpack run [--config FILE] [--set section.key=value]... -- command [argument]...\n"
    "\n"
    "Runs the command with its connections to other nodes packed. Put it in front of every role\n"
    "of the job: scheduler, servers and workers.\n"
    "\n" GP_SETTINGS_HELP "\n"
    "Example: DMLC_ROLE=worker gradpack run -- python train.py\n"
    "\n"
    "Exits with the command's status, 2 for bad settings, or 125 if the sidecar or a link fails.\n";

enum {
    TICK_MS = 1000
};

typedef struct watch {
    int lease, signals;
    pid_t sidecar;
    gp_child child;
    uint64_t patience_ms, silent_ms; /* with the sidecar */
    bool draining;
} watch;

typedef enum outcome {
    GOING_ON,
    FINISHED,
    FAILED,
} outcome;

static void tell_sidecar(const watch *w, gp_request_kind kind)
{
    gp_control_send(w->lease, &(gp_request){.kind = kind, .failed = w->child.status != 0},
                    sizeof(gp_request)); /* a failure shows in reading */
}

static outcome hear_sidecar(watch *w)
{
    gp_reply reply;
    w->silent_ms = 0;
    if (!gp_control_receive(w->lease, &reply, sizeof reply)) {
        gp_say("this node's sidecar has died");
        return FAILED;
    }
    if (reply.kind != GP_TELL_DONE)
        gp_say("%s%s", reply.kind == GP_TELL_WARNING ? "warning: " : "", reply.text);
    if (reply.kind == GP_TELL_REPORT)
        tell_sidecar(w, GP_ASK_MORE);
    return reply.kind == GP_TELL_FAILURE ? FAILED : reply.kind == GP_TELL_SUMMARY ? FINISHED : GOING_ON;
}

/* The terminal signals its whole foreground group, except that a hang-up goes to the session's leader alone.
 */
static bool reached_command(const struct signalfd_siginfo *signal)
{
    return signal->ssi_code == SI_KERNEL && !(signal->ssi_signo == SIGHUP && getsid(0) == getpid());
}

static outcome hear_signal(watch *w)
{
    struct signalfd_siginfo signal;
    if (read(w->signals, &signal, sizeof signal) != sizeof signal || signal.ssi_signo == SIGPIPE)
        return GOING_ON;
    if (signal.ssi_signo == SIGCHLD) {
        gp_child_reap(&w->child);
    } else if (!w->child.exited) {
        if (!reached_command(&signal))
            kill(w->child.pid, (int)signal.ssi_signo);
    } else if (signal.ssi_signo == SIGINT || signal.ssi_signo == SIGTERM) {
        gp_say("interrupted while the sidecar was delivering the command's last bytes");
        return FINISHED;
    }
    if (w->child.exited && !w->draining) {
        w->draining = true;
        tell_sidecar(w, GP_ASK_RELEASE);
    }
    return GOING_ON;
}

/* Counts ticks, not the clock, so that a job that was suspended as a whole does not blame its sidecar. */
static outcome hear_nothing(watch *w)
{
    if (!w->silent_ms)
        tell_sidecar(w, GP_ASK_PING);
    w->silent_ms += TICK_MS;
    if (w->silent_ms <= w->patience_ms)
        return GOING_ON;
    gp_say("this node's sidecar has not answered within link.dead_timeout");
    if (w->sidecar > 0) /* or its links would stay open, and the other nodes would wait for good */
        kill(w->sidecar, SIGKILL);
    return FAILED;
}

static int supervise(watch *w)
{
    outcome result = GOING_ON;
    while (result == GOING_ON) {
        struct pollfd fds[] = {{.fd = w->lease, .events = POLLIN}, {.fd = w->signals, .events = POLLIN}};
        int ready = poll(fds, 2, TICK_MS);
        if (ready >= 0)
            result = fds[0].revents ? hear_sidecar(w) : fds[1].revents ? hear_signal(w) : hear_nothing(w);
    }
    if (result == FINISHED)
        return gp_child_exit_status(&w->child);
    if (!w->child.exited)
        gp_say("ending the command");
    gp_child_end(&w->child);
    return GP_EXIT_FAILURE;
}

/* Returns a descriptor for the signals that are passed on, and SIGCHLD and SIGPIPE. */
static int take_signals(sigset_t *before)
{
    static const int taken[] = {SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, SIGPIPE};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < sizeof taken / sizeof *taken; i++)
        sigaddset(&set, taken[i]);
    signal(SIGCHLD, SIG_DFL); /* if it were ignored, the command's status would be lost */
    sigprocmask(SIG_BLOCK, &set, before);
    int fd = signalfd(-1, &set, SFD_CLOEXEC);
    if (fd < 0)
        gp_say("cannot watch for signals: %s", strerror(errno));
    return fd;
}

int gp_run_command(int argc, char **argv)
{
    static gp_config config;
    gp_read_settings(argc, argv, GP_TAKES_COMMAND, help, &config);
    if (optind == argc)
        gp_usage_error(argv[0], "no command to run");
    gp_reserve_standard_descriptors();

    gp_ticket ticket;
    sigset_t mask;
    watch w = {.patience_ms = config.dead_timeout_ms};
    gp_reply welcome;
    w.lease = gp_join_sidecar(&config, &ticket, &w.sidecar, &welcome);
    char *preload = w.lease >= 0 ? gp_child_preload(welcome.kind == GP_TELL_JOINED_WITH_TLS) : NULL;
    bool ready = preload && (w.signals = take_signals(&mask)) >= 0;
    if (ready) {
        gp_say("%s", welcome.text);
        gp_warn_unless_preloadable(argv[optind]);
    }
    bool started = ready && gp_child_start(&w.child, argv + optind, preload, &ticket, &mask);
    free(preload);
    return started ? supervise(&w) : GP_EXIT_FAILURE;
}
