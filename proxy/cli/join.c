/* Whoever binds the control socket's name first starts the sidecar, so roles may start at the same moment. */
#include "join.h"
#include "capture/owner.h"
#include "cli.h"
#include "codec/hash.h"
#include "sidecar/sidecar.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    ATTEMPTS = 100,
    RETRY_MS = 10,
    ANSWER_MS = 30000,
    SIDECAR_CONTROL_FD = 3,
};

/* It lies below the ports that the kernel hands out. */
uint16_t gp_automatic_port(void)
{
    uint32_t scheduler = gp_number_from_environment("DMLC_PS_ROOT_PORT", UINT16_MAX);
    if (!scheduler)
        return GP_USUAL_LINK_PORT;
    return (uint16_t)((scheduler / 10000 == 2 ? 10000 : 20000) + scheduler % 10000);
}

static uint64_t own_job(void)
{
    return gp_job_id(getenv("DMLC_PS_ROOT_URI"), getenv("DMLC_PS_ROOT_PORT"));
}

/* One for each release, user, job and link endpoint. */
static uint64_t sidecar_name(const gp_config *config)
{
    uint64_t hash =
        gp_hash(GP_VERSION, sizeof GP_VERSION, own_job() ^ ((uint64_t)geteuid() << 16 | config->link_port));
    return gp_hash(config->link_address, sizeof config->link_address, hash);
}

/* It serves other roles too, so it keeps nothing of this one: no terminal, folder, pipe or stop signal. */
static _Noreturn void become_sidecar(const gp_config *config, uint64_t settings, int listener)
{
    static const int ignored[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE, SIGUSR1, SIGUSR2};
    for (size_t i = 0; i < sizeof ignored / sizeof *ignored; i++)
        signal(ignored[i], SIG_IGN);
    prctl(PR_SET_NAME, "gp-sidecar");
    dup2(listener, SIDECAR_CONTROL_FD);
    closefrom(SIDECAR_CONTROL_FD + 1);
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
    exit(chdir("/") == 0 ? gp_sidecar_main(config, settings, SIDECAR_CONTROL_FD) : EXIT_FAILURE);
}

/* A failure shows as the end of the lease's connection. */
static void start_sidecar(const gp_config *config, uint64_t settings, int listener)
{
    pid_t middle = fork();
    if (middle == 0) {
        setsid();
        if (fork() == 0)
            become_sidecar(config, settings, listener);
        _exit(EXIT_SUCCESS);
    }
    if (middle > 0)
        waitpid(middle, NULL, 0);
}

/* Who sent the next message. SO_PEERCRED would name the `run` that made the socket. */
static pid_t peek_sender(int fd)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(struct ucred))];
    struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
    struct ucred sender = {0};
    const struct cmsghdr *header =
        recvmsg(fd, &message, MSG_PEEK | MSG_DONTWAIT) >= 0 ? CMSG_FIRSTHDR(&message) : NULL;
    if (header && header->cmsg_type == SCM_CREDENTIALS)
        memcpy(&sender, CMSG_DATA(header), sizeof sender);
    return sender.pid;
}

/* Returns the connection, or a negative errno. With no `config` it starts no sidecar. */
static int ask_to_join(const gp_config *config, uint64_t settings, uint64_t name, gp_reply *reply,
                       pid_t *sidecar)
{
    gp_request request = {.kind = GP_ASK_JOIN, .settings = settings, .job = own_job()};
    /* With this set, ps-lite's scheduler gives a dead node's place to a new one. */
    request.replaceable = gp_number_from_environment("PS_HEARTBEAT_TIMEOUT", INT32_MAX);
    int listener = config ? gp_control_listen(name) : -EADDRINUSE;
    if (listener < 0 && listener != -EADDRINUSE)
        return listener;
    int fd = gp_control_connect(name);
    bool asked = fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_PASSCRED, &(int){1}, sizeof(int)) == 0 &&
                 gp_control_send(fd, &request, sizeof request);
    if (listener >= 0) {
        if (asked)
            start_sidecar(config, request.settings, listener);
        close(listener);
    }
    if (fd < 0)
        return fd;
    bool silent = asked && poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, ANSWER_MS) == 0;
    *sidecar = peek_sender(fd);
    if (asked && !silent && gp_control_receive(fd, reply, sizeof *reply))
        return fd;
    close(fd);
    return silent ? -ETIMEDOUT : -ECONNREFUSED;
}

/* Returns the connection, or -1 if the command must have a sidecar of its own. */
static int join_service(const gp_config *config, gp_reply *reply, pid_t *sidecar)
{
    uint64_t settings = gp_config_is_system_s(config) ? 0 : gp_config_digest(config);
    int fd = ask_to_join(NULL, settings, gp_service_name(), reply, sidecar);
    if (fd < 0 || reply->kind != GP_TELL_DIRECT)
        return fd;
    gp_say("the serving sidecar %s, so this job gets one of its own", reply->text);
    close(fd);
    return -1;
}

static int join_or_start(gp_config *config, gp_ticket *ticket, gp_reply *reply, pid_t *sidecar)
{
    if (!config->link_port)
        config->link_port = gp_automatic_port();
    ticket->sidecar = sidecar_name(config);
    uint64_t settings = gp_config_digest(config);
    int fd = ask_to_join(config, settings, ticket->sidecar, reply, sidecar);
    /* A refusal means that one was starting or leaving. */
    for (int attempt = 1; fd == -ECONNREFUSED && attempt < ATTEMPTS; attempt++) {
        poll(NULL, 0, RETRY_MS);
        fd = ask_to_join(config, settings, ticket->sidecar, reply, sidecar);
    }
    return fd;
}

int gp_join_sidecar(gp_config *config, gp_ticket *ticket, pid_t *sidecar, gp_reply *welcome)
{
    *ticket = (gp_ticket){.sidecar = gp_service_name(),
                          .user = geteuid(),
                          .network = gp_network_id(),
                          .run = (uint64_t)getpid()};
    gp_reply reply = {0};
    int fd = join_service(config, &reply, sidecar);
    bool served = fd >= 0;
    if (!served)
        fd = join_or_start(config, ticket, &reply, sidecar);
    if (fd < 0) {
        gp_say("cannot start or join the sidecar: %s",
               fd == -EPERM ? "another user holds its socket" : strerror(-fd));
        return -1;
    }
    if (reply.kind != GP_TELL_JOINED && reply.kind != GP_TELL_JOINED_WITH_TLS) {
        gp_say("%s", reply.text);
        close(fd);
        return -1;
    }
    ticket->lease = reply.number;
    welcome->kind = reply.kind;
    if (served) {
        snprintf(welcome->text, sizeof welcome->text, "using the serving sidecar: %.400s", reply.text);
        return fd;
    }
    if (reply.text[0])
        gp_say("%s", reply.text);
    gp_config_describe(config, welcome->text, sizeof welcome->text);
    return fd;
}
