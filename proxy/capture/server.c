#include "capture/server.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    PAUSE_MS = 100
};

void gp_client_reply(gp_client *client, gp_reply_kind kind, uint64_t number, const char *text)
{
    gp_reply reply = {.kind = kind, .number = number};
    snprintf(reply.text, sizeof reply.text, "%s", text);
    if (client)
        gp_control_send(client->fd, &reply, sizeof reply);
}

static void on_client_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void gp_client_close(gp_client *client)
{
    if (!client)
        return;
    LIST_REMOVE(client, entry);
    uv_close((uv_handle_t *)&client->poll, on_client_closed);
    close(client->fd);
}

static void on_request(uv_poll_t *poll, int status, int events)
{
    (void)events;
    gp_client *client = poll->data;
    gp_request request;
    bool received = gp_control_receive(client->fd, &request, sizeof request);
    if (!received && errno == EAGAIN && status == 0)
        return;
    if (received &&
        status < 0) /* libuv stops polling at an error, but the end of the stream is yet to be read */
        uv_poll_start(poll, UV_READABLE, on_request);
    client->handler(client->owner, client, received ? &request : NULL);
}

static void on_connection(uv_poll_t *poll, int status, int events);

static void resume(uv_timer_t *timer)
{
    gp_control_server *server = timer->data;
    uv_poll_start(&server->poll, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *poll, int status, int events)
{
    (void)status;
    (void)events;
    gp_control_server *server = poll->data;
    int fd = accept4(server->fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (fd < 0) { /* out of descriptors, most likely; the caller waits in the backlog */
        uv_poll_stop(poll);
        uv_timer_start(&server->pause, resume, PAUSE_MS, 0);
        return;
    }
    pid_t pid = gp_control_peer(fd);
    gp_client *client = pid >= 0 ? malloc(sizeof *client) : NULL;
    if (client)
        *client = (gp_client){.handler = server->handler, .owner = server->owner, .pid = pid, .fd = fd};
    if (!client || uv_poll_init(poll->loop, &client->poll, fd) < 0) {
        free(client);
        close(fd);
        return;
    }
    client->poll.data = client;
    LIST_INSERT_HEAD(&server->clients, client, entry);
    uv_poll_start(&client->poll, UV_READABLE, on_request);
}

int gp_control_serve(gp_control_server *server, uv_loop_t *loop, int fd, gp_client_handler *handler,
                     void *owner)
{
    *server = (gp_control_server){.handler = handler, .owner = owner, .fd = fd};
    int status = uv_poll_init(loop, &server->poll, fd);
    if (status < 0)
        return status;
    uv_timer_init(loop, &server->pause);
    server->poll.data = server->pause.data = server;
    return uv_poll_start(&server->poll, UV_READABLE, on_connection);
}

void gp_control_stop(gp_control_server *server)
{
    uv_close((uv_handle_t *)&server->poll, NULL);
    uv_close((uv_handle_t *)&server->pause, NULL);
    close(server->fd);
    for (gp_client *client = LIST_FIRST(&server->clients), *next; client; client = next) {
        next = LIST_NEXT(client, entry);
        if (client->handler == server->handler)
            gp_client_close(client);
    }
}
