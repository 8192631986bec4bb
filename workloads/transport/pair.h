/*
 * Joins the two stages of `transport-peer | transport-stream` or `| transport-roundtrip`.
 *
 * They are stages of a pipeline so that the lab places and profiles each. The pipe between them
 * carries only the name of a socket, over which the second stage, the leader, hands the peer its
 * end of a link. The leader then runs bursts: it starts one, sends for as long as it likes, and
 * collects the peer's account of it. Either stage exits at once when the other dies.
 */
#pragma once

#include "link.h"

#include <stdatomic.h>

#define MAX_MESSAGE ((uint64_t)1 << 30)

struct pair_settings {
    enum via via;
    enum waiting waiting;
    uint64_t size; /* of a message */
    bool echo;     /* whether the peer sends each message back */
};

/* What the peer did in one burst. */
struct account {
    uint64_t bytes, calls, cpu_ns;
    uint64_t end_ns; /* now_ns() when it had the last byte */
};

struct pair {
    struct pair_settings settings;
    struct link link;
    int control;
    bool on_one_cpu; /* both ends are confined to it; known to the leader only */
    /* Shared: the bytes of the whole burst, stored just before its last message is sent. */
    _Atomic uint64_t *burst_bytes;
};

/* The leader's side. `buffer` is what the link is asked to hold. */
struct pair pair_lead(struct pair_settings settings, size_t buffer);
/* Returns once the peer is awake. With `verify`, it compares every byte with the pattern. */
void burst_start(struct pair *pair, bool verify);
/* Waits until the peer has all `bytes`. */
struct account burst_finish(struct pair *pair, uint64_t bytes);
__attribute__((noreturn)) void fail_peer_died(void);

/* The peer's side. These exit with 0 when the leader is gone, since it reports its own errors. */
struct pair pair_follow(void);
/* Returns `verify`. */
bool burst_await(struct pair *pair);
void burst_accept(struct pair *pair);
void burst_report(struct pair *pair, const struct account *account);
