/* The sidecar's end of the control socket. It admits only processes of its own user. */
#pragma once

#include "capture/control.h"

#include <sys/queue.h>
#include <uv.h>

typedef struct gp_client gp_client;

/* `request` is NULL when the client has gone; the handler then closes it. */
typedef void gp_client_handler(void *owner, gp_client *client, const gp_request *request);

struct gp_client {
    gp_client_handler *handler; /* these two change when a client is handed on */
    void *owner;
    pid_t pid;

    int fd;
    uv_poll_t poll;
    LIST_ENTRY(gp_client) entry;
};

typedef struct gp_control_server {
    gp_client_handler *handler; /* of a new client */
    void *owner;
    int fd;
    uv_poll_t poll;
    uv_timer_t pause;
    LIST_HEAD(, gp_client) clients;
} gp_control_server;

/* Takes the descriptor from gp_control_listen. Returns 0 or a negative errno. */
int gp_control_serve(gp_control_server *server, uv_loop_t *loop, int fd, gp_client_handler *handler,
                     void *owner);
/* Frees the socket's name, and closes the clients that have not been handed on. */
void gp_control_stop(gp_control_server *server);

/* Never blocks: a client that does not read loses replies. NULL is ignored by both. */
void gp_client_reply(gp_client *client, gp_reply_kind kind, uint64_t number, const char *text);
void gp_client_close(gp_client *client);
