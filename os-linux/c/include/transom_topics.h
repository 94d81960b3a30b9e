/* Transom: publish and subscribe, and calls, between Linux processes. docs/topics.md is the guide.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * The rules at the top of transom.h hold here too. Besides:
 *
 * - Any thread may use an id, but only one at a time: another gets TRANSOM_IN_USE. An id that is no
 *   longer good, or is of another kind, gives TRANSOM_UNKNOWN_ENDPOINT.
 * - A wait with a timeout of 0 gives TRANSOM_WOULD_BLOCK, and any other TRANSOM_TIMED_OUT.
 * - A forked child can only close and release what it has inherited, which tells no peer.
 * - TRANSOM_MISMATCH means that the other side has other types. transom_last_error names both.
 */

#ifndef TRANSOM_TOPICS_H
#define TRANSOM_TOPICS_H

#include "transom.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef uint64_t transom_member;    /* A publisher, subscriber, client or server. */
typedef uint64_t transom_sample_id; /* A sample, request or reply, until it is released. */
typedef uint64_t transom_call_id;   /* A call of one client, until its end has been taken. */

/* Two sides match if name and size are equal. A payload of size 0 has any length. NULL in place of
 * a type means bytes of any length, or no header. Rust calls a struct by its bare name. */
typedef struct transom_type {
  const char *name;
  size_t size;
} transom_type;

/* Settings, beside TRANSOM_SPIN_THEN_SLEEP and those that allow other users. A publisher calls its
 * TRANSOM_ALLOW_IF function while it opens, and then at any time until it is closed: on a thread of
 * the library's, which blocks all signals and has 256 KiB of stack. */
#define TRANSOM_DEPTH 64       /* Subscriber: how many samples can wait for it. 16 by default. */
#define TRANSOM_LOSSLESS 65    /* Subscriber: 1 if publishers wait. Else the oldest is dropped. */
#define TRANSOM_HISTORY 66     /* The samples kept for late subscribers, or wanted by one. */
#define TRANSOM_ANY_TYPE 67    /* Subscriber: 1 takes the samples of any type. */
#define TRANSOM_MAX_DEPTH 68   /* Publisher: the greatest depth. 1,024 by default. */
#define TRANSOM_MAX_HELD 69    /* Publisher: the samples each may hold in place. 16 by default. */
#define TRANSOM_MAX_BACKLOG 70 /* The bytes that may wait for a reader. 128 MiB by default. */
#define TRANSOM_NEVER_WAIT 71  /* Publisher: 1 drops for lossless subscribers too. */

/* A sample, request or reply that has been received. Its bytes are aligned to 16, and stay as they
 * are until it is released, even after its member has been closed. Only a writer that breaks the
 * protocol can change them. */
typedef struct transom_sample {
  transom_sample_id id; /* 0 after a failure. */
  const void *payload;
  size_t len;
  const void *header;
  size_t header_len;
  uint64_t sequence;    /* How many its publisher had published before. */
  uint64_t dropped;     /* How many of that publisher's were missed just before it. */
  transom_call_id call; /* For a client: the call that has ended, even if it has failed. */
  uint64_t reserved[4];
} transom_sample;

/* A loan, to be written in place. It is aligned to 16. The header starts as zeros. */
typedef struct transom_sample_loan {
  void *payload;
  size_t len;
  void *header;
  size_t header_len;
  uint64_t reserved[4];
} transom_sample_loan;

/* Ends a sample. For a request, that fails its call with TRANSOM_ABORTED. */
transom_status transom_sample_release(transom_sample_id sample);

/* The sealed memfd in which a sample's payload lies, or a status: TRANSOM_UNSUPPORTED for one that
 * was copied, as short ones are. The descriptor lasts as long as the sample. Never close it. */
int32_t transom_sample_file(transom_sample_id sample, uint64_t *offset);

/* As transom_arm and transom_fd. A publisher arms after a loan has found no room. */
int32_t transom_member_arm(transom_member member);
int32_t transom_member_fd(transom_member member);

/* Subscribers still get what a publisher has left. A server's open calls fail. */
transom_status transom_member_close(transom_member member);

/* ---- Topics. Anybody may start first. ---- */

transom_status transom_publisher_open(const char *topic, const transom_type *payload,
                                      const transom_type *header, const transom_setting *settings,
                                      size_t count, transom_member *publisher);

/* Publishes a copy. It waits only for lossless subscribers. */
transom_status transom_publisher_publish(transom_member publisher, const void *payload, size_t len,
                                         uint64_t timeout);

/* Borrows a sample, and waits likewise. It lasts until the publisher's next loan, send or close. */
transom_status transom_publisher_loan(transom_member publisher, size_t len, uint64_t timeout,
                                      transom_sample_loan *loan);

/* Publishes the first `len` bytes of the loan. TRANSOM_UNKNOWN_LOAN if there is none. */
transom_status transom_publisher_publish_loan(transom_member publisher, size_t len);

/* How many subscribers it has, or a status. */
int32_t transom_publisher_subscribers(transom_member publisher);

/* It gets all that is published once this has returned. */
transom_status transom_subscriber_open(const char *topic, const transom_type *payload,
                                       const transom_type *header, const transom_setting *settings,
                                       size_t count, transom_member *subscriber);

transom_status transom_subscriber_recv(transom_member subscriber, uint64_t timeout,
                                       transom_sample *sample);

/* ---- Calls. Each ends once, and no request is sent twice. ----
 *
 * TRANSOM_ABSENT               No server had the name by the deadline. Nothing has been sent.
 * TRANSOM_TIMED_OUT            The request may still be served, but its reply is dropped.
 * TRANSOM_PEER_GONE            The server has closed or died. The next call connects anew.
 * TRANSOM_ABORTED              The server has released the request without a reply.
 * TRANSOM_TOO_MANY_OPERATIONS  256 calls are open, or have ended and not been taken. */

/* It connects with its first call. */
transom_status transom_client_open(const char *service, const transom_type *request,
                                   const transom_type *reply, const transom_setting *settings,
                                   size_t count, transom_member *client);

/* Sends a copy, and waits for the reply. The timeout covers the wait for a server and for room. */
transom_status transom_client_call(transom_member client, const void *request, size_t len,
                                   uint64_t timeout, transom_sample *reply);

/* As transom_client_call, but it returns once the request has been sent. */
transom_status transom_client_start(transom_member client, const void *request, size_t len,
                                    uint64_t timeout, transom_call_id *call);

/* As transom_client_start, but it never waits. After TRANSOM_ABSENT or TRANSOM_WOULD_BLOCK, the
 * descriptor says when to try again. */
transom_status transom_client_try_start(transom_member client, const void *request, size_t len,
                                        uint64_t timeout, transom_call_id *call);

/* Borrows a request, for a call with this timeout. It lasts until the client's next loan, call,
 * start or close. */
transom_status transom_client_loan(transom_member client, size_t len, uint64_t timeout,
                                   transom_sample_loan *loan);

/* Sends the first `len` bytes of the loan. TRANSOM_UNKNOWN_LOAN if there is none. */
transom_status transom_client_send_loan(transom_member client, size_t len, transom_call_id *call);

/* Waits for the end of one call, which is at its deadline at the latest. */
transom_status transom_client_wait(transom_member client, transom_call_id call,
                                   transom_sample *reply);

/* Waits for the end of any, and returns that call's status. TRANSOM_PENDING if none has ended. */
transom_status transom_client_wait_any(transom_member client, uint64_t timeout,
                                       transom_sample *reply);

/* Forgets a call. Its request may still be served. */
transom_status transom_client_cancel(transom_member client, transom_call_id call);

/* TRANSOM_NAME_TAKEN if the service has a live server. */
transom_status transom_server_open(const char *service, const transom_type *request,
                                   const transom_type *reply, const transom_setting *settings,
                                   size_t count, transom_member *server);

/* Requests can be answered in any order, and on any thread. */
transom_status transom_server_recv(transom_member server, uint64_t timeout, transom_sample *request);

/* Answers with a copy, which may be of the request's own bytes, and releases the request. It never
 * waits. If it fails for any reason but its arguments, so does the call. */
transom_status transom_request_reply(transom_sample_id request, const void *reply, size_t len);

/* Borrows a reply. The second call answers with its first `len` bytes, and releases the request.
 * After TRANSOM_UNKNOWN_LOAN or TRANSOM_BAD_ARGUMENT, the request and any loan are as they were. */
transom_status transom_request_loan(transom_sample_id request, size_t len, transom_sample_loan *loan);
transom_status transom_request_send_loan(transom_sample_id request, size_t len);

/* Who the client is. */
transom_status transom_request_credentials(transom_sample_id request, transom_credentials *who);

#ifdef __cplusplus
}
#endif

#endif
