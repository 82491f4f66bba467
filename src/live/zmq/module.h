/* What the ZeroMQ module offers the library, which thus needn't link libzmq. */
#ifndef LIVE_ZMQ_MODULE_H
#define LIVE_ZMQ_MODULE_H

#include <vesper/network.h>

#define ZEROMQ_FILE "modules/zmq.so"
#define ZEROMQ_SYMBOL "vsp_i_zeromq"

/* A socket, for one thread at a time. */
typedef struct vsp_zmq vsp_zmq;

typedef struct {
    const char *address;  /* for messages */
    const char *endpoint; /* HOST:PORT, in numbers */
    bool publishes;       /* it is PUB or SUB, and not PUSH or PULL */
    bool listens;         /* for senders */
    unsigned queued;      /* how many messages may wait */
    /* For receivers. */
    const char *topic;
    uint64_t message_limit;
} zeromq_options;

/* A receiver serves one connection. */
typedef enum {
    ZEROMQ_FAILED, /* with the error set */
    ZEROMQ_BYTES,
    ZEROMQ_QUIET,   /* nothing has come in the time */
    ZEROMQ_ABSENT,  /* nothing listens there */
    ZEROMQ_CLOSED,  /* the sender has gone, and all its messages have been given */
    ZEROMQ_REFUSED, /* the library has cut the sender off, for a message that is too large or not ZeroMQ's */
} zeromq_news;

typedef struct {
    /* Sets `bound` to the HOST:PORT of one that listens. The caller frees that. */
    vsp_zmq *(*open_sender)(const zeromq_options *options, char **bound, vsp_error **error);
    /* How many peers a sender has, or for PUB how many subscriptions. It waits up to that long for news of them. */
    unsigned (*count_receivers)(vsp_zmq *self, int milliseconds);
    /* Returns 1, or 0 if there was no room for that long, or -1. A full queue holds a PUB socket back too. */
    int (*send)(vsp_zmq *self, const void *bytes, size_t size, int milliseconds, vsp_error **error);
    vsp_zmq *(*open_receiver)(const zeromq_options *options, vsp_error **error);
    /* Gives up to `*size` bytes of the messages, and sets how many. */
    zeromq_news (*receive)(vsp_zmq *self, void *bytes, size_t *size, int milliseconds, vsp_error **error);
    /* Waits up to that long for queued messages to leave, or without limit if it is negative. */
    void (*close)(vsp_zmq *self, int milliseconds);
} zeromq_module;

#endif
