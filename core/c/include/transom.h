/* Transom: messages between processors that share memory. docs/c.md is the guide.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * One header serves Linux and firmware, as C99 or C++11. Only making an endpoint differs.
 *
 * - A call returns TRANSOM_OK or a negative status, unless it says otherwise.
 * - A pointer may be NULL where its comment says so, and where its length is 0. Any other NULL is
 *   an error, and so is an endpoint or id that is no longer good.
 * - A timeout is in nanoseconds, or TRANSOM_FOREVER.
 * - Start each struct that you fill from zero. A later release adds a field to one only at its end,
 *   and reads it only if a new flag is set. Structs that the library fills keep their size.
 * - Nothing moves between calls. A call that waits, or a try call that fails, makes progress.
 * - No call is a cancellation point, nor is anything in a callback. A deferred pthread_cancel acts
 *   at the thread's next one after the call has returned, so wait with a timeout. No call is safe
 *   from an asynchronous cancel.
 */

#ifndef TRANSOM_H
#define TRANSOM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Define it yourself to use the firmware library in a Linux program. */
#if !defined(__linux__) && !defined(TRANSOM_BARE)
#define TRANSOM_BARE 1
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* Goes up with each release that adds to this header. None changes or removes anything. */
#define TRANSOM_API_VERSION 2

/* The library's release, such as "0.1.1". */
const char *transom_version(void);

/* ---- Statuses. Later releases may add more. ---- */

typedef int32_t transom_status;

#define TRANSOM_OK 0
#define TRANSOM_WOULD_BLOCK (-1)          /* A try call found no message, or no room. */
#define TRANSOM_PENDING (-2)              /* The wait is over, but the operation goes on. */
#define TRANSOM_TIMED_OUT (-3)            /* A send that had begun may still have been received. */
#define TRANSOM_CANCELLED (-4)            /* The operation was cancelled before it matched. */
#define TRANSOM_TOO_LARGE (-5)            /* Too large for a try call. Nothing was lost. */
#define TRANSOM_OVER_LIMIT (-6)           /* Too large for such an operation with this peer. */
#define TRANSOM_TRUNCATED (-7)            /* The buffer has the start, and the rest is gone. */
#define TRANSOM_ABORTED (-8)              /* The other side gave the transfer up. */
#define TRANSOM_BAD_ADDRESS (-9)          /* Part of the sender's buffer is not mapped. */
#define TRANSOM_UNSUPPORTED (-10)         /* The peer or the memory lacks what this needs. */
#define TRANSOM_PEER_GONE (-11)           /* The peer's session is over. */
#define TRANSOM_UNKNOWN_PEER (-12)        /* It is over, and nothing is left of it. */
#define TRANSOM_UNKNOWN_OPERATION (-13)   /* Its completion has been taken, or was silent. */
#define TRANSOM_UNKNOWN_ENDPOINT (-14)    /* The endpoint is NULL or closed. */
#define TRANSOM_UNKNOWN_LOAN (-15)        /* The loan has been posted or given back. */
#define TRANSOM_UNKNOWN_SEGMENT (-16)     /* The segment has been freed. */
#define TRANSOM_TOO_MANY_BUFFERS (-17)    /* A list has more than TRANSOM_MAX_SPANS. */
#define TRANSOM_TOO_MANY_OPERATIONS (-18) /* Retry after taking a completion. */
#define TRANSOM_TOO_MANY_PEERS (-19)      /* Retry after one has gone. */
#define TRANSOM_TOO_MANY_KEYS (-20)       /* Retry after withdrawing one. */
#define TRANSOM_TOO_MANY_LOANS (-21)      /* Retry after the send of one has completed. */
#define TRANSOM_TOO_MANY_ENDPOINTS (-22)  /* Retry after closing one. */
#define TRANSOM_BAD_KEY (-23)             /* It names no memory that is registered for this side. */
#define TRANSOM_NOT_PERMITTED (-24)       /* The key lacks the right. */
#define TRANSOM_OUT_OF_BOUNDS (-25)       /* The bytes are not all within the memory. */
#define TRANSOM_BAD_OPTIONS (-26)         /* A flag is unknown, or means nothing for this call. */
#define TRANSOM_BAD_ARGUMENT (-27)        /* An argument is NULL, or does not fit the others. */
#define TRANSOM_IN_USE (-28)              /* Another call on this endpoint has not returned. */
#define TRANSOM_PANICKED (-29)            /* A bug in Transom. The endpoint can only be closed. */
#define TRANSOM_BAD_SETTING (-30)         /* A setting is unknown or out of range. */
#define TRANSOM_BAD_NAME (-31)            /* A name or address is malformed. */
#define TRANSOM_NAME_TAKEN (-32)          /* A live endpoint has the name. */
#define TRANSOM_ABSENT (-33)              /* No endpoint has the name. */
#define TRANSOM_BUSY (-34)                /* The other side did not answer in time. */
#define TRANSOM_NOT_ALLOWED (-35)         /* One side does not allow the other's user. */
#define TRANSOM_REFUSED (-36)             /* The other side is full, or hung up. */
#define TRANSOM_LINK_ERROR (-37)          /* A region is unusable, or of another format version. */
#define TRANSOM_WINDOW_ERROR (-38)        /* A fixed window cannot be used. */
#define TRANSOM_OS_ERROR (-39)            /* A system call failed, and errno says how. */
#define TRANSOM_FAILED (-40)              /* Any other failure. */
#define TRANSOM_MISMATCH (-41)            /* A topic or a service has other types. */

/* A phrase for a status. It is never NULL, and never freed. */
const char *transom_status_text(transom_status status);

/* ---- Values ---- */

typedef struct transom_endpoint transom_endpoint;

/* Ids belong to one endpoint. None is 0, and an old one does not name a successor. */
typedef uint64_t transom_peer_id; /* A peer, for one session. */
typedef uint64_t transom_op_id;   /* An operation, until its completion has been taken. */
typedef uint64_t transom_loan;    /* A lent buffer, until it is posted or given back. */

/* A small number that no other present id of the same type has, for use as an index. */
size_t transom_index(uint64_t id);

#define TRANSOM_FOREVER UINT64_MAX
#define TRANSOM_MILLISECOND UINT64_C(1000000)
#define TRANSOM_SECOND UINT64_C(1000000000)

/* Flags. A field that is not 0 although its flag is clear is refused. */
#define TRANSOM_SILENT 0x1    /* Success brings no completion. An error always does. */
#define TRANSOM_DELIVERED 0x2 /* A send completes only once it has been received. */
#define TRANSOM_TAGGED 0x100  /* There is a tag. Tagged and untagged messages never mix. */
#define TRANSOM_DATA 0x200    /* There are 64 bits of data for the other side. */
#define TRANSOM_ACTIVE 0x400  /* The message is for a handler. */
#define TRANSOM_VIEW 0x800    /* The message may be, or is, read in place. */
#define TRANSOM_MORE 0x1000   /* A buffer for many messages is still in use. */

/* Where a message goes, and how. */
typedef struct transom_to {
  transom_peer_id peer;
  uint32_t flags;  /* SILENT, DELIVERED, and either ACTIVE or any of TAGGED and DATA. */
  uint32_t id;     /* ACTIVE: the handler. */
  uint64_t header; /* ACTIVE: for the handler. */
  uint64_t tag;    /* TAGGED */
  uint64_t data;   /* DATA */
} transom_to;

/* The messages that a receive takes. NULL or all zero takes untagged ones from any peer. */
typedef struct transom_filter {
  transom_peer_id peer; /* 0 for any. */
  uint32_t flags;       /* TAGGED, VIEW. */
  uint64_t tag;         /* TAGGED */
  uint64_t ignore;      /* TAGGED: the bits of the tag that are not compared. */
  uint64_t claim;       /* Set by transom_claim. */
} transom_filter;

/* A message that is being read in place, until it is released. */
typedef struct transom_view {
  transom_peer_id peer;
  uint64_t id;
} transom_view;

/* A message that has been received or sent. After TRANSOM_TRUNCATED it has its peer, tag and true
 * length, and after TRANSOM_TOO_LARGE its length. Other failures leave at most the peer in it.
 * On Linux, a posted receive that is truncated has its data too. */
typedef struct transom_message {
  transom_peer_id peer;
  size_t len;
  size_t offset;     /* Where it starts in a buffer for many. Else 0. */
  uint64_t tag;      /* 0 if it has none. */
  uint64_t data;     /* DATA */
  transom_view view; /* VIEW: its bytes, which are then not in the receive's buffer. */
  uint32_t flags;    /* DATA, VIEW, MORE. */
  uint32_t reserved[5];
} transom_message;

/* One of the up to TRANSOM_MAX_SPANS buffers of a list. */
typedef struct transom_buffer {
  void *start;
  size_t len;
} transom_buffer;

#define TRANSOM_MAX_SPANS 4

/* ---- Blocking and try calls. The buffer is free again when they return. ----
 * Wherever a call fills a transom_message or a transom_op_id, that pointer may be NULL. */

/* Sends a message of any length. Above the eager limit, it returns once that has been received. */
transom_status transom_send(transom_endpoint *endpoint, const transom_to *to, const void *bytes,
                            size_t len, uint64_t timeout);

/* Waits for a message that the filter takes. */
transom_status transom_recv(transom_endpoint *endpoint, const transom_filter *filter, void *buffer,
                            size_t len, uint64_t timeout, transom_message *message);

/* Sends a message of at most one pool buffer, now or not at all. After TRANSOM_WOULD_BLOCK,
 * TRANSOM_EVENT_ROOM says when to try again. */
transom_status transom_try_send(transom_endpoint *endpoint, const transom_to *to,
                                const void *bytes, size_t len);

/* Receives a message that is here in whole. One that moves only once it is matched gives
 * TRANSOM_TOO_LARGE, and stays for a blocking or posted receive. */
transom_status transom_try_recv(transom_endpoint *endpoint, const transom_filter *filter,
                                void *buffer, size_t len, transom_message *message);

/* The message that a receive would get now, or TRANSOM_WOULD_BLOCK. It stays where it is. */
transom_status transom_peek(transom_endpoint *endpoint, const transom_filter *filter,
                            transom_message *message);

/* As transom_peek, and only a receive with the filter `claim` can then get it. */
transom_status transom_claim(transom_endpoint *endpoint, const transom_filter *filter,
                             transom_message *message, transom_filter *claim);

/* As transom_peek, and the message is dropped. Its send succeeds. */
transom_status transom_discard(transom_endpoint *endpoint, const transom_filter *filter,
                               transom_message *message);

/* Waits until the peer has taken every earlier send, write, read and atomic. */
transom_status transom_flush(transom_endpoint *endpoint, transom_peer_id peer, uint64_t timeout);

/* ---- Posted calls ----
 * After TRANSOM_OK, the operation completes exactly once, and its buffers are the library's until
 * that completion has been taken by transom_wait or as an event. Other arguments are copied. */

transom_status transom_post_send(transom_endpoint *endpoint, const transom_to *to,
                                 const void *bytes, size_t len, transom_op_id *op);
transom_status transom_post_recv(transom_endpoint *endpoint, const transom_filter *filter,
                                 void *buffer, size_t len, transom_op_id *op);
transom_status transom_post_send_vectored(transom_endpoint *endpoint, const transom_to *to,
                                          const transom_buffer *list, size_t count,
                                          transom_op_id *op);
transom_status transom_post_recv_vectored(transom_endpoint *endpoint, const transom_filter *filter,
                                          const transom_buffer *list, size_t count,
                                          transom_op_id *op);
transom_status transom_post_flush(transom_endpoint *endpoint, transom_peer_id peer,
                                  transom_op_id *op);

/* A buffer for many messages, which go one after the other at multiples of 8. Each is an event with
 * TRANSOM_MORE, but for the last: the one that leaves fewer than `min_free` bytes. */
transom_status transom_post_multi_recv(transom_endpoint *endpoint, const transom_filter *filter,
                                       void *buffer, size_t len, size_t min_free,
                                       transom_op_id *op);

/* Takes an operation's completion, which then does not come as an event, and returns its status.
 * If there is none in time, it returns TRANSOM_PENDING and the operation goes on. */
transom_status transom_wait(transom_endpoint *endpoint, transom_op_id op, uint64_t timeout,
                            transom_message *message);

/* Cancels an operation unless it has matched or begun to travel. It completes either way. */
transom_status transom_cancel(transom_endpoint *endpoint, transom_op_id op);

/* Completes an operation now, whatever the peer does: with TRANSOM_TIMED_OUT, unless it had
 * completed already. The completion must still be taken. */
transom_status transom_abort(transom_endpoint *endpoint, transom_op_id op);

/* Cancels every send, write, read and atomic to this peer that has not begun to travel. */
transom_status transom_purge(transom_endpoint *endpoint, transom_peer_id peer);

/* ---- Active messages: any send with TRANSOM_ACTIVE ---- */

/* It and its payload last until the handler returns. Later releases may add fields. */
typedef struct transom_active {
  transom_peer_id peer;
  uint64_t header;
  const void *payload; /* A private copy. */
  size_t len;
} transom_active;

/* Progress calls it. On its endpoint it may call only transom_reply and transom_retry. It must
 * return: no exception and no longjmp may leave it. */
typedef void (*transom_handler)(transom_endpoint *endpoint, const transom_active *active,
                                void *context);

transom_status transom_set_handler(transom_endpoint *endpoint, uint32_t id,
                                   transom_handler handler, void *context);
transom_status transom_clear_handler(transom_endpoint *endpoint, uint32_t id);

/* In a handler: sends an active message of one frame back. There is always room for one that fits
 * a slot, and any other may get TRANSOM_WOULD_BLOCK. A reply cannot be replied to. */
transom_status transom_reply(transom_endpoint *endpoint, uint32_t id, uint64_t header,
                             const void *payload, size_t len);

/* In a handler whose reply would block: has the message handled again once there is room. */
transom_status transom_retry(transom_endpoint *endpoint);

/* ---- Remote memory ---- */

/* Names registered memory. Its owner sends it to peers as it is. It is no secret. */
typedef struct transom_key {
  uint8_t bytes[16];
} transom_key;

/* A place in a peer's registered memory. */
typedef struct transom_at {
  transom_peer_id peer;
  transom_key key;
  uint64_t offset;
  uint32_t flags; /* SILENT, DATA. */
  uint64_t data;  /* DATA: a write raises TRANSOM_EVENT_WRITTEN at the target, with this. */
} transom_at;

/* Rights. An atomic needs WRITE unless it only reads, and READ if it fetches. */
#define TRANSOM_READ 1
#define TRANSOM_WRITE 2

/* Lets `peer`, or with 0 every peer, access the memory until the key is withdrawn. Progress runs
 * their requests, so the memory is yours between calls. */
transom_status transom_register(transom_endpoint *endpoint, void *memory, size_t len,
                                uint32_t rights, transom_peer_id peer, transom_key *key);

/* Ends all access by a key, at once and for good. Requests in flight fail. */
transom_status transom_withdraw(transom_endpoint *endpoint, transom_key key);

/* A write or an atomic that runs out of time may still take effect. */
transom_status transom_write(transom_endpoint *endpoint, const transom_at *at, const void *bytes,
                             size_t len, uint64_t timeout);
transom_status transom_read(transom_endpoint *endpoint, const transom_at *at, void *buffer,
                            size_t len, uint64_t timeout);
transom_status transom_post_write(transom_endpoint *endpoint, const transom_at *at,
                                  const void *bytes, size_t len, transom_op_id *op);
transom_status transom_post_read(transom_endpoint *endpoint, const transom_at *at, void *buffer,
                                 size_t len, transom_op_id *op);
transom_status transom_post_write_vectored(transom_endpoint *endpoint, const transom_at *at,
                                           const transom_buffer *list, size_t count,
                                           transom_op_id *op);
transom_status transom_post_read_vectored(transom_endpoint *endpoint, const transom_at *at,
                                          const transom_buffer *list, size_t count,
                                          transom_op_id *op);

/* Operations: what becomes of each target number. */
#define TRANSOM_ATOMIC_MIN 0
#define TRANSOM_ATOMIC_MAX 1
#define TRANSOM_ATOMIC_SUM 2
#define TRANSOM_ATOMIC_PRODUCT 3
#define TRANSOM_ATOMIC_LOGICAL_AND 4
#define TRANSOM_ATOMIC_LOGICAL_OR 5
#define TRANSOM_ATOMIC_LOGICAL_XOR 6
#define TRANSOM_ATOMIC_AND 7
#define TRANSOM_ATOMIC_OR 8
#define TRANSOM_ATOMIC_XOR 9
#define TRANSOM_ATOMIC_READ 10        /* It stays. There is no operand. */
#define TRANSOM_ATOMIC_WRITE 11       /* The operand. */
#define TRANSOM_ATOMIC_SWAP_EQ 12     /* The operand, if comparand == target. */
#define TRANSOM_ATOMIC_SWAP_NE 13     /* ... if comparand != target. */
#define TRANSOM_ATOMIC_SWAP_LE 14     /* ... if comparand <= target. */
#define TRANSOM_ATOMIC_SWAP_LT 15     /* ... if comparand < target. */
#define TRANSOM_ATOMIC_SWAP_GE 16     /* ... if comparand >= target. */
#define TRANSOM_ATOMIC_SWAP_GT 17     /* ... if comparand > target. */
#define TRANSOM_ATOMIC_SWAP_MASKED 18 /* The operand's bits where the comparand has ones. */

/* Types of numbers. */
#define TRANSOM_U8 0
#define TRANSOM_U16 1
#define TRANSOM_U32 2
#define TRANSOM_U64 3
#define TRANSOM_U128 4
#define TRANSOM_I8 16
#define TRANSOM_I16 17
#define TRANSOM_I32 18
#define TRANSOM_I64 19
#define TRANSOM_I128 20
#define TRANSOM_F32 34
#define TRANSOM_F64 35
#define TRANSOM_COMPLEX_F32 51
#define TRANSOM_COMPLEX_F64 52

/* Has the peer apply an operation to `count` numbers. Each array has that many. An array that the
 * operation does not take is NULL, and so is `former` if their former values are not wanted. */
transom_status transom_atomic(transom_endpoint *endpoint, const transom_at *at, uint32_t operation,
                              uint32_t number, const void *operands, const void *comparands,
                              void *former, size_t count, uint64_t timeout);
transom_status transom_post_atomic(transom_endpoint *endpoint, const transom_at *at,
                                   uint32_t operation, uint32_t number, const void *operands,
                                   const void *comparands, void *former, size_t count,
                                   transom_op_id *op);

/* How many numbers one such atomic may have: 0 if the peer does none, or has not answered yet. */
transom_status transom_atomic_limit(transom_endpoint *endpoint, transom_peer_id peer,
                                    uint32_t operation, uint32_t number, bool fetch,
                                    size_t *count);

/* ---- Loans and views: messages that are written and read in place ---- */

/* Lends a pool buffer for a message of `len` bytes. Half of a link's buffers can be lent. */
transom_status transom_lend(transom_endpoint *endpoint, transom_peer_id peer, size_t len,
                            transom_loan *loan);

/* Where a loan lies, until it is posted or given back. TRANSOM_UNSUPPORTED in Device memory. */
transom_status transom_loan_raw(transom_endpoint *endpoint, transom_loan loan, void **start);

/* Copies bytes to the start of a loan, in any kind of memory. Where transom_loan_raw is unsupported,
 * those up to the next multiple of 4 become 0. */
transom_status transom_fill(transom_endpoint *endpoint, transom_loan loan, const void *bytes,
                            size_t len);

/* Sends a loan to the peer that it is for, and completes when that has copied or released it.
 * A loan whose send is refused is given back. */
transom_status transom_post_loan(transom_endpoint *endpoint, const transom_to *to,
                                 transom_loan loan, transom_op_id *op);
transom_status transom_give_back(transom_endpoint *endpoint, transom_loan loan);

/* Where a view's bytes lie. They stay mapped until it is released, but unchanged only if the peer
 * keeps the protocol. TRANSOM_UNSUPPORTED in Device memory. */
transom_status transom_view_raw(transom_endpoint *endpoint, transom_view view, const void **start);

/* Copies `len` bytes of a view from `offset` on, in any kind of memory. */
transom_status transom_view_copy(transom_endpoint *endpoint, transom_view view, size_t offset,
                                 void *buffer, size_t len);

/* Ends a view, in any order, and so completes its send. It fails if the sender has aborted or gone,
 * in which case the bytes may have changed while they were being read. Each call on a view
 * that has ended gives TRANSOM_ABORTED. */
transom_status transom_release(transom_endpoint *endpoint, transom_view view);

/* ---- Events and waiting ---- */

/* Kinds of events, with the fields that each sets. Ignore a kind that you do not know. A peer's
 * arrival comes before its completions, and its end after them. A failed completion has a peer only
 * with TRUNCATED, ABORTED or BAD_ADDRESS, or if the peer has gone. */
#define TRANSOM_EVENT_COMPLETED 1  /* op, status, peer, message: a posted operation has ended. */
#define TRANSOM_EVENT_JOINED 2     /* peer: a link is up, whichever side began it. */
#define TRANSOM_EVENT_LEFT 3       /* peer, end. Its whole messages can still be received. */
#define TRANSOM_EVENT_ROOM 4       /* peer: a try call is worth repeating. */
#define TRANSOM_EVENT_WRITTEN 5    /* peer, key, and the offset, len and data of message. */
#define TRANSOM_EVENT_UNKNOWN_ID 6 /* peer, id, count: so many have found no handler in all. */
#define TRANSOM_EVENT_REJECTED 7   /* status: a client was turned away. */
#define TRANSOM_EVENT_MISSED 8     /* count: so many JOINED, LEFT and REJECTED were dropped. */

/* How a peer's session ended. */
#define TRANSOM_END_CLOSED 1       /* The peer closed its side. */
#define TRANSOM_END_DIED 2         /* It went away without closing. */
#define TRANSOM_END_REFUSED 3      /* It never accepted the link. */
#define TRANSOM_END_DISCONNECTED 4 /* This side ended the session. */
#define TRANSOM_END_FAILED 5       /* The peer was reset, fell silent or broke the format. */
#define TRANSOM_END_EVICTED 6      /* A second LEFT: its messages made way for a new session. */

typedef struct transom_event {
  uint32_t kind;
  transom_status status;
  transom_op_id op;
  transom_peer_id peer;
  transom_message message;
  transom_key key;
  uint64_t id;
  uint64_t count;
  uint32_t end;
  uint32_t reserved[5];
} transom_event;

/* Waits for the next event. */
transom_status transom_next_event(transom_endpoint *endpoint, uint64_t timeout,
                                  transom_event *event);

/* The next event after a round of progress, or TRANSOM_WOULD_BLOCK. */
transom_status transom_try_event(transom_endpoint *endpoint, transom_event *event);

/* Does a bounded amount of work. Returns 1 if anything moved, 0 if not, or a negative status. */
int32_t transom_progress(transom_endpoint *endpoint);

/* Makes progress, and so runs handlers and serves registered memory, until `look` returns true.
 * It may sleep in between, so only what progress changes is sure to be noticed. `look` must return,
 * and may not use the endpoint. */
typedef bool (*transom_look)(void *context);
transom_status transom_run_until(transom_endpoint *endpoint, transom_look look, void *context,
                                 uint64_t timeout);

/* Asks the peers to ring, for a loop of your own. Returns 1, 0 or a negative status. After 1 it may
 * sleep: on transom_fd, or until the doorbell's interrupt. After 0, take what there is, and arm
 * again. */
int32_t transom_arm(transom_endpoint *endpoint);

/* ---- Counters. Firmware needs the service `counters`. ---- */

/* Protocols: how a payload moves. */
#define TRANSOM_BY_ANY 0
#define TRANSOM_BY_INLINE 1    /* In a slot. */
#define TRANSOM_BY_INJECT 2    /* In one pool buffer. */
#define TRANSOM_BY_SAR 3       /* Segmented, through a pipeline of pool buffers. */
#define TRANSOM_BY_PEER_COPY 4 /* Straight from the sender's buffer. */
#define TRANSOM_BY_LOAN 5
#define TRANSOM_BY_SEGMENT 6
#define TRANSOM_BY_RMA 7

typedef struct transom_counts {
  uint64_t sent_messages;
  uint64_t sent_bytes;
  uint64_t received_messages; /* Also those that no receive has taken yet. */
  uint64_t received_bytes;
  uint64_t reserved[4];
} transom_counts;

/* What has gone to and come from `peer`, or with 0 all peers, former ones included. */
transom_status transom_counters(transom_endpoint *endpoint, transom_peer_id peer,
                                uint32_t protocol, transom_counts *counts);

#ifndef TRANSOM_BARE
/* ---- Linux ----
 * Any thread may use an endpoint, but only one at a time. A forked child can only close it, and
 * must make no call if another thread was in one at the fork. */

/* What the last call that failed on this thread had to say, with names and limits. The text lasts
 * until this thread asks again. */
const char *transom_last_error(void);

typedef struct transom_setting {
  uint32_t name;
  uint64_t value;
} transom_setting;

/* Settings, with their defaults. */
#define TRANSOM_SPIN_THEN_SLEEP 1 /* 100 us. 0 sleeps at once, and TRANSOM_FOREVER never. */
#define TRANSOM_EAGER_LIMIT 2     /* 64 KiB: up to this, a send completes without a match,
                                   * unless it is posted from a segment or a loan. */
#define TRANSOM_PEER_COPY 3       /* 1: large messages may go by process_vm_readv. */
#define TRANSOM_ALLOW_USER 4      /* A uid to accept beside this process's own. May be repeated. */
#define TRANSOM_MAX_PEERS 5       /* 1,024 */
#define TRANSOM_MAX_OPERATIONS 6  /* 65,536 */
#define TRANSOM_MAX_KEYS 7        /* 65,536 */
#define TRANSOM_ACTIVE_LIMIT 8    /* 1 MiB: the longest active message that peers may send. */
#define TRANSOM_RESERVE 9         /* 64 MiB: the common room for unexpected messages. */
#define TRANSOM_LINGER 10         /* 1 s: how long closing goes on with accepted sends. */
#define TRANSOM_SLOT_SIZE 11      /* 128. These four shape the region that this side writes. */
#define TRANSOM_SLOT_COUNT 12     /* 128 */
#define TRANSOM_BUFFER_SIZE 13    /* 16 KiB */
#define TRANSOM_BUFFER_COUNT 14   /* 64 */
#define TRANSOM_FAIL_FAST 15      /* 0. With 1, connecting fails at once if nobody listens. */
#define TRANSOM_RESERVE_PER_PEER 16 /* All of the reserve, or 256 KiB for a stream. */
#define TRANSOM_PREALLOCATE 17      /* 0. With 1, the tables get all their memory at once. */
#define TRANSOM_CONNECT_TIMEOUT 18  /* 10 s: how long transom_start_connect calls on a carrier. */
#define TRANSOM_REOPEN_WINDOWS 19   /* 0. With 1, a window that its peer closed can be called. */
#define TRANSOM_LINE 20             /* 128: the cache line to which the region is laid out. */
#define TRANSOM_MAX_CLIENTS 21      /* None: the most peers at a time that have called this side. */
#define TRANSOM_ALLOW_GROUP 22      /* A gid whose members to accept too. May be repeated. */
#define TRANSOM_ALLOW_IF 23         /* (uintptr_t) of a transom_admission, which is copied. */
#define TRANSOM_LABEL 24            /* (uintptr_t) of a text. `transom list` shows 128 bytes. */
#define TRANSOM_ACCEPT_FDS 25       /* 0. With 1, peers may pass descriptors here. */
#define TRANSOM_FOLDER 26           /* (uintptr_t) of a path, where plain names get sockets too. */
#define TRANSOM_FEW_DESCRIPTORS 27  /* 0. With 1, it saves some, and cannot be inspected. */
#define TRANSOM_GPU 32              /* 0. With 1, buffers may be in GPU memory: docs/gpu.md. */
#define TRANSOM_GPU_CACHE 33        /* 32: how many of a peer's GPU allocations stay open. */
#define TRANSOM_DSA 34              /* 0. With 1, a DSA work queue copies: docs/offload.md. */
#define TRANSOM_XPMEM 35            /* 0. With 1, peer copy goes by XPMEM. A peer can then fault this side. */

/* Who a peer is, as the kernel says. */
typedef struct transom_credentials {
  uint32_t uid; /* These three are UINT32_MAX where they are not known. */
  uint32_t gid;
  uint32_t pid;
  uint32_t reserved[5];
} transom_credentials;

/* Decides on a peer that no other setting allows. It runs inside any call on the endpoint, and must
 * return without waiting or using that. */
typedef bool (*transom_allow)(const transom_credentials *who, void *context);

typedef struct transom_admission {
  transom_allow allow;
  void *context;
} transom_admission;

/* Handlers have ids below this. */
#define TRANSOM_MAX_HANDLERS 256

/* Makes an endpoint without a name. It can connect, but not be connected to. */
transom_status transom_open(const transom_setting *settings, size_t count,
                            transom_endpoint **endpoint);

/* Makes an endpoint under a name, the path of a socket, or the address of a window or carrier. */
transom_status transom_bind(const char *name, const transom_setting *settings, size_t count,
                            transom_endpoint **endpoint);

/* Goes on with accepted sends for up to TRANSOM_LINGER, and frees the endpoint with its operations,
 * keys, loans and views. It is freed also after TRANSOM_TIMED_OUT: a send was cut off. */
transom_status transom_close(transom_endpoint *endpoint);

/* Waits until an endpoint has this name and has accepted. */
transom_status transom_connect(transom_endpoint *endpoint, const char *name, uint64_t timeout,
                               transom_peer_id *peer);

/* Begins a link to an endpoint that is bound now. Sends may follow at once, and
 * TRANSOM_EVENT_JOINED or TRANSOM_EVENT_LEFT gives the answer. */
transom_status transom_start_connect(transom_endpoint *endpoint, const char *name,
                                     transom_peer_id *peer);

/* This endpoint as a peer of itself. */
transom_status transom_loopback(transom_endpoint *endpoint, transom_peer_id *peer);

/* Ends a link now, and fails the operations that need it. Completed sends are still delivered.
 * It closes the peer's descriptors that have not been taken, even if it fails because that has gone. */
transom_status transom_disconnect(transom_endpoint *endpoint, transom_peer_id peer);

/* Attaches a fixed window, each of whose sessions is a new peer. docs/windows.md has the syntax. */
transom_status transom_attach(transom_endpoint *endpoint, const char *address);

/* Ends a window's session, and waits for the peer to let go of the memory. After TRANSOM_BUSY,
 * only this side has. */
transom_status transom_close_window(transom_endpoint *endpoint, const char *address,
                                    uint64_t timeout);

/* What a link can do, and who is at its other end, as the kernel says. */
typedef struct transom_peer_details {
  size_t inline_limit; /* The longest message that this side sends in a slot, */
  size_t inject_limit; /* by a try call, */
  size_t eager_limit;  /* and without waiting for a match. */
  uint32_t peer_copy;  /* 1 if this side pulls the peer's large messages. */
  uint32_t uid;        /* These three are UINT32_MAX where they are not known. */
  uint32_t gid;
  uint32_t pid;
  uint64_t reserved[8];
} transom_peer_details;

transom_status transom_peer_info(transom_endpoint *endpoint, transom_peer_id peer,
                                 transom_peer_details *info);

/* Fills `peers` with up to `capacity` of the peers whose sessions go on. `count` gets how many there
 * are, which may be more. */
transom_status transom_peers(transom_endpoint *endpoint, transom_peer_id *peers, size_t capacity,
                             size_t *count);

/* The most descriptors with one message. */
#define TRANSOM_MAX_FDS 16

/* Passes copies of descriptors to a process that has TRANSOM_ACCEPT_FDS, now or not at all. Then
 * send their message with TRANSOM_DATA and `data`. */
transom_status transom_pass_fds(transom_endpoint *endpoint, transom_peer_id peer,
                                const int32_t *fds, size_t count, uint64_t *data);

/* Takes the descriptors that came with a message, once. `fds` has room for TRANSOM_MAX_FDS. They are
 * yours, and close-on-exec. A blocking or try receive that is truncated loses the way to them, and
 * they count against their sender until transom_disconnect: peek first, or post the receive. */
transom_status transom_take_fds(transom_endpoint *endpoint, const transom_message *message,
                                int32_t *fds, size_t *count);

/* Where a view lies in GPU memory, until it is released. A receive gets such a view only if its own
 * buffer is in GPU memory. TRANSOM_UNSUPPORTED for any other view. */
transom_status transom_view_on_gpu(transom_endpoint *endpoint, transom_view view,
                                   const void **start);

/* Makes the call that waits on this endpoint, or else the next that would, return as if its timeout
 * had passed. After transom_arm, the descriptor becomes readable instead, and the next transom_arm
 * returns 0. Any thread may call it at any time, and so may a signal handler. Wakes that nothing
 * has taken count as one. Closing the endpoint or a window is not cut short. */
transom_status transom_wake(transom_endpoint *endpoint);

/* The descriptor to poll for input after transom_arm, or a status. Never read or close it. */
int32_t transom_fd(transom_endpoint *endpoint);

/* A large buffer that peers can map, for any endpoint of this process. A send from it costs one
 * memcpy, and a posted one none if the receiver takes a view. Either completes once it has been
 * received, but a blocking send of up to the eager limit is copied as any other. It is a grant: a
 * peer that has had a message from it can read all of it from then on. */
typedef struct transom_segment {
  void *start;
  size_t len;
  uint64_t id;
  uint64_t reserved[3];
} transom_segment;

/* `len` zero bytes, which peers can only read. All its memory is taken now. */
transom_status transom_segment_new(size_t len, transom_segment *segment);

/* As transom_segment_new, but peers can write it too. Register all of it for one peer, and that
 * peer's reads and writes need no progress here, whatever the rights. */
transom_status transom_segment_writable(size_t len, transom_segment *segment);

/* All of a dma-buf, or of a memfd that is sealed against shrinking. `fd` stays yours.
 * DMA_BUF_IOCTL_SYNC brackets a send of more than one frame from a dma-buf, and a peer's copies,
 * views and direct reads and writes. Any other use of `start` is yours to bracket. */
transom_status transom_segment_from_fd(int32_t fd, transom_segment *segment);

/* As transom_segment_from_fd, for reading only, here and at peers: never write to `start` or
 * receive into it. `fd` may be read-only or sealed against writing. Only a seal or a dma-buf's mode
 * stops a hostile peer. */
transom_status transom_segment_from_fd_read_only(int32_t fd, transom_segment *segment);

/* Frees a segment that no operation or key uses any more. */
transom_status transom_segment_free(const transom_segment *segment);

/* ---- Byte streams ----
 * They take every address and setting of an endpoint. One thread may read a stream while another
 * writes it. An id that is 0, closed or inherited through fork gives TRANSOM_UNKNOWN_ENDPOINT. */

typedef uint64_t transom_stream; /* A stream or a listener, until it is closed. */

/* Clients are answered while any call waits on the listener or on one of its streams. */
transom_status transom_stream_listen(const char *name, const transom_setting *settings,
                                     size_t count, transom_stream *listener);
transom_status transom_stream_accept(transom_stream listener, uint64_t timeout,
                                     transom_stream *stream);

/* Waits until a listener has this name and has answered. */
transom_status transom_stream_connect(const char *name, const transom_setting *settings,
                                      size_t count, uint64_t timeout, transom_stream *stream);

/* Waits for at least one byte. `count` is 0 at the end of the stream. If the peer has died without
 * ending it, TRANSOM_PEER_GONE follows all that it wrote. */
transom_status transom_stream_read(transom_stream stream, void *buffer, size_t len,
                                   uint64_t timeout, size_t *count);

/* Writes all the bytes. `count`, which may be NULL, gets how many have gone, also after a failure. */
transom_status transom_stream_write(transom_stream stream, const void *bytes, size_t len,
                                    uint64_t timeout, size_t *count);

/* Over a carrier, waits until the far side has all that was written. */
transom_status transom_stream_flush(transom_stream stream, uint64_t timeout);

/* Ends TRANSOM_READ, TRANSOM_WRITE or both, and with that another thread's read or write. Ending
 * writing flushes: for `timeout`, or for TRANSOM_LINGER if both end. */
transom_status transom_stream_shutdown(transom_stream stream, uint32_t directions,
                                       uint64_t timeout);

transom_status transom_stream_credentials(transom_stream stream, transom_credentials *who);

/* As transom_fd and transom_arm, for a loop whose calls have a timeout of 0. A listener and its
 * streams share one descriptor: try each of them, and then arm any one. */
int32_t transom_stream_fd(transom_stream stream);
int32_t transom_stream_arm(transom_stream stream);

/* Ends the id now, and the stream once no call uses it. A listener's streams stay open. */
transom_status transom_stream_close(transom_stream stream);
#endif /* Linux */

#ifdef TRANSOM_BARE
/* ---- Firmware. docs/firmware-c.md is the guide. ----
 * Each session of a window is a new peer. */

/* Safe in an interrupt, if the lock hook masks that interrupt:
 *   transom_try_send, transom_try_recv, transom_try_event, transom_peek, transom_claim,
 *   transom_discard, every transom_post_ call, transom_cancel, transom_abort, transom_purge,
 *   transom_progress, transom_arm, transom_set_handler, transom_clear_handler, transom_register,
 *   transom_withdraw, transom_atomic_limit, transom_counters, the calls on loans and views, and any
 *   call on an endpoint whose timeout is 0.
 * Not safe there: any other timeout, and making or closing an endpoint.
 * A handler runs under the lock, in whichever task or interrupt makes progress. */

/* What the firmware supplies. Each may be NULL, and none may call the library. */
typedef struct transom_hooks {
  void *context;
  /* Rings the peer. It must not block: if a ring is still pending, that one will do. */
  void (*ring)(void *context);
  /* Sleeps for up to `timeout`, unless this task has been woken since its last wait. It may return
   * early. Without it, calls poll. */
  void (*wait)(void *context, uint64_t timeout);
  /* Wakes every task that uses the endpoint, or ends its next wait at once. The doorbell's
   * interrupt must do the same. */
  void (*wake)(void *context);
  /* Keep the endpoint's users apart. The lock is held for one bounded step, and never in a wait.
   * `unlock` gets what `lock` returned, such as the former interrupt mask. */
  uint32_t (*lock)(void *context);
  void (*unlock)(void *context, uint32_t state);
  /* Nanoseconds from any fixed point. Without it, each timeout but TRANSOM_FOREVER counts as 0. */
  uint64_t (*now)(void *context);
  /* For a window in a cache that the peer does not see: write back, and drop, every line that holds
   * one of the bytes. Each ends with the barrier that completes it. */
  void (*clean)(void *context, const void *start, size_t len);
  void (*invalidate)(void *context, const void *start, size_t len);
} transom_hooks;

/* Memory that both cores can reach, each at an address of its own. */
typedef struct transom_aperture {
  const void *local; /* Where it starts for this core. */
  uint64_t shared;   /* Where it starts in offers: any number that both sides use. */
  size_t size;
} transom_aperture;

/* A DMA controller. It copies between this core's addresses, and leaves the cache to `clean` and
 * `invalidate` below. Its functions run under the lock. Whatever it declines or fails, the CPU copies. */
typedef struct transom_dma {
  void *context;
  size_t align; /* Both ends and the length are multiples of this power of two. */
  size_t min;   /* The shortest copy, */
  size_t max;   /* and the longest. */
  /* Begins a copy, and returns a ticket for it: any number from 0. A negative one declines. */
  int32_t (*start)(void *context, void *to, const void *from, size_t len);
  /* TRANSOM_PENDING while the copy runs. TRANSOM_OK, or any failure, ends it and its ticket. */
  transom_status (*poll)(void *context, int32_t ticket);
  /* Ends a copy that is no longer wanted. Once it returns, the controller leaves the bytes alone. */
  void (*stop)(void *context, int32_t ticket);
} transom_dma;

/* How an endpoint copies messages above the eager limit. It needs the service `copies`. One that lies
 * in an aperture of both sides is copied once, by its receiver. Any other goes through the pool. */
typedef struct transom_copies {
  const transom_aperture *lent; /* This side's memory that the peer can read. */
  size_t lent_count;
  const transom_aperture *borrowed; /* The peer's: whole words and cache lines, never written here. */
  size_t borrowed_count;
  const transom_dma *dma; /* It may be NULL. With a cache, it fills only buffers of whole lines. */
  /* If your buffers or an aperture are in a cache and the window is not: as the hooks of these names,
   * with their context and the window's `line`. Where they are NULL, the hooks serve. */
  void (*clean)(void *context, const void *start, size_t len);
  void (*invalidate)(void *context, const void *start, size_t len);
} transom_copies;

/* The window takes accesses of any size. Without this flag, it gets aligned words only. */
#define TRANSOM_NORMAL_MEMORY 0x1
/* The window has `copies`. Only an endpoint takes it. */
#define TRANSOM_COPIES 0x100

#define TRANSOM_MAX_BUFFERS 16

/* One link. The library keeps a pointer to it, so make it static const. */
typedef struct transom_window {
  void *own; /* The region that this side writes: opposite Linux, the window's second half. */
  size_t own_size;
  const void *peer;
  size_t peer_size;
  uint32_t flags;        /* NORMAL_MEMORY, COPIES. */
  uint32_t line;         /* The larger cache line of the two sides, and at least 8. */
  uint32_t slot_size;    /* These four shape the region that this side writes. */
  uint32_t slot_count;
  uint32_t buffer_size;
  uint32_t buffer_count; /* Up to TRANSOM_MAX_BUFFERS. */
  transom_hooks hooks;
  const transom_copies *copies; /* COPIES. It is kept too, with all that it points to. */
} transom_window;

typedef struct transom_misfit {
  const char *what;
  size_t found;
  size_t wanted; /* The limit, line or other address. 0 if the text says all. */
} transom_misfit;

/* Says why a window is refused with TRANSOM_WINDOW_ERROR or TRANSOM_BAD_SETTING. */
transom_status transom_check_window(const transom_window *window, transom_misfit *misfit);

typedef struct transom_config {
  uint32_t flags;        /* 0 */
  uint32_t operations;   /* How many may be outstanding, blocking calls included. At least 1. */
  uint32_t share;        /* Room for unexpected messages, each of which takes its length + 256. */
  uint32_t eager_limit;  /* Up to this length, a send completes without a match. */
  uint32_t handlers;     /* Handlers have ids below this. */
  uint32_t active_limit; /* The longest active message that the peer may send. */
  uint32_t keys;         /* How many may be registered at a time, */
  uint32_t loans;        /* and lent. */
  uint64_t heartbeat;    /* How often calls beat, or 0. It needs the clock, and TRANSOM_TIMERS. */
  uint64_t patience;     /* With a heartbeat: how long the peer's may stand still. 0 for ever. */
  uint64_t linger;       /* How long closing waits for accepted sends, and then for the peer. */
} transom_config;

/* In words: an endpoint, each further window, and each operation. Define TRANSOM_MESSAGES_ONLY for a
 * library without any service, as its CMake target does. */
#if defined(TRANSOM_MESSAGES_ONLY) && !defined(__linux__)
#define TRANSOM_WORDS_(windows, operations) (400 + 252 * (windows) + 46 * (operations))
#else
#define TRANSOM_WORDS_(windows, operations) (960 + 768 * (windows) + 64 * (operations))
#endif
#define TRANSOM_STORE_(share) (((size_t)(share) + 127) / 128 * 192)

/* Enough bytes of storage for an endpoint, and what each further window, and its handlers, keys and
 * loans add. */
#define TRANSOM_STORAGE(operations, share) \
  (sizeof(void *) * TRANSOM_WORDS_(0, (size_t)(operations)) + TRANSOM_STORE_(share))
#define TRANSOM_WINDOW_STORAGE(share) \
  (sizeof(void *) * (TRANSOM_WORDS_(1, 0) - TRANSOM_WORDS_(0, 0)) + TRANSOM_STORE_(share))
#define TRANSOM_HANDLER_STORAGE(handlers, active_limit) \
  (sizeof(void *) * 6 * (size_t)(handlers) + 2 * (size_t)(active_limit))
#define TRANSOM_KEY_STORAGE(keys) (sizeof(void *) * 24 * (size_t)(keys))
#define TRANSOM_LOAN_STORAGE(loans) (sizeof(void *) * 10 * (size_t)(loans))

/* The bytes that this build needs with one window, which are somewhat fewer. */
size_t transom_storage_size(const transom_config *config);

/* Makes an endpoint in `storage`, which may have any alignment and contents. TRANSOM_OVER_LIMIT if
 * it is too small. The window is touched only by later calls. A task must not be deleted in one. */
transom_status transom_init(const transom_window *window, const transom_config *config,
                            void *storage, size_t size, transom_endpoint **endpoint);

/* As transom_init with several windows, each of whose peers has a `share`. The first one's hooks
 * lock, wait, wake and tell the time for all. TRANSOM_WINDOW_ERROR also if two overlap. */
transom_status transom_init_windows(const transom_window *const *windows, size_t count,
                                    const transom_config *config, void *storage, size_t size,
                                    transom_endpoint **endpoint);

/* Waits until the first window's session is up. TRANSOM_WINDOW_ERROR once the peer has closed
 * the window, and TRANSOM_LINK_ERROR at the timeout if its header was refused. For another format
 * version, TRANSOM_EVENT_REJECTED has that in `id`. */
transom_status transom_join(transom_endpoint *endpoint, uint64_t timeout, transom_peer_id *peer);

/* As transom_join for the window with this index. */
transom_status transom_join_window(transom_endpoint *endpoint, size_t index, uint64_t timeout,
                                   transom_peer_id *peer);

/* Goes on with accepted sends, and asks each peer to let go of its window. After TRANSOM_OK, both
 * the windows and the storage may be reused; after TRANSOM_TIMED_OUT, only the storage. */
transom_status transom_close(transom_endpoint *endpoint);

/* ---- The plain link: untagged messages of any length, in the least flash and RAM ----
 * One task or interrupt uses it at a time, and it calls neither lock nor wake.
 *
 * Bytes move only inside a call. At its timeout a call returns TRANSOM_PENDING: repeat it with the
 * same buffer, or abort it. When a session ends, one call fails with TRANSOM_PEER_GONE or
 * TRANSOM_LINK_ERROR, and the next joins the new one. */

#define TRANSOM_PLAIN_MAX_BUFFERS 4

typedef struct transom_plain {
  uint64_t opaque[25 + 3 * sizeof(void *)];
} transom_plain;

transom_status transom_plain_init(transom_plain *plain, const transom_window *window);

/* A message of more than one frame is sent once the peer has taken it. */
transom_status transom_plain_send(transom_plain *plain, const void *bytes, size_t len,
                                  uint64_t timeout);

/* `received`, which may be NULL, gets the message's length, also after TRANSOM_TRUNCATED. */
transom_status transom_plain_recv(transom_plain *plain, void *buffer, size_t len, uint64_t timeout,
                                  size_t *received);

/* Give up the message that is pending, if it has begun. The peer's call then fails. */
transom_status transom_plain_abort_send(transom_plain *plain);
transom_status transom_plain_abort_recv(transom_plain *plain);

/* Obeys a peer that has left (TRANSOM_PEER_GONE) or closed the window (TRANSOM_WINDOW_ERROR), once
 * its messages have been received. Without this call, the peer's close meets its deadline. */
transom_status transom_plain_follow(transom_plain *plain);

/* As transom_close. */
transom_status transom_plain_close(transom_plain *plain, uint64_t timeout);

/* ---- An endpoint without timeouts ---- */

/* transom_send and transom_recv with TRANSOM_FOREVER. Firmware that never sets a timeout needs no
 * code to give a transfer up, so GCC and Clang pick these wherever they know the timeout. */
transom_status transom_send_forever(transom_endpoint *endpoint, const transom_to *to,
                                    const void *bytes, size_t len);
transom_status transom_recv_forever(transom_endpoint *endpoint, const transom_filter *filter,
                                    void *buffer, size_t len, transom_message *message);

#ifdef __GNUC__
__attribute__((always_inline)) static inline transom_status transom_send_(
    transom_endpoint *endpoint, const transom_to *to, const void *bytes, size_t len,
    uint64_t timeout) {
  return __builtin_constant_p(timeout) && timeout == TRANSOM_FOREVER
             ? transom_send_forever(endpoint, to, bytes, len)
             : transom_send(endpoint, to, bytes, len, timeout);
}

__attribute__((always_inline)) static inline transom_status transom_recv_(
    transom_endpoint *endpoint, const transom_filter *filter, void *buffer, size_t len,
    uint64_t timeout, transom_message *message) {
  return __builtin_constant_p(timeout) && timeout == TRANSOM_FOREVER
             ? transom_recv_forever(endpoint, filter, buffer, len, message)
             : transom_recv(endpoint, filter, buffer, len, timeout, message);
}

#define transom_send(...) transom_send_(__VA_ARGS__)
#define transom_recv(...) transom_recv_(__VA_ARGS__)
#endif
#endif /* Firmware */

#ifdef __cplusplus
}
#endif

#endif
