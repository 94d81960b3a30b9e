/* Transom beside RPMsg, for firmware in C. docs/rpmsg.md is the guide.
 *
 * A transom_rpmsg is one RPMsg endpoint, of your own stack or of this library's. A link is set up
 * as any other, with a transom_window, and two of its hooks lead here:
 *
 *   Linux's address                  The window lies   Its ring hook calls
 *   rpmsg:NAME                       in your own RAM   transom_rpmsg_transmit
 *   window:PATH,bell=rpmsg:NAME      in shared memory  transom_rpmsg_ring
 *
 * Its wait hook calls transom_rpmsg_poll, and sleeps only if that returns true. */
#ifndef TRANSOM_RPMSG_H
#define TRANSOM_RPMSG_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <transom.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The longest message that the send hook is given. */
#define TRANSOM_RPMSG_MTU 496

/* The library keeps pointers to these two, so make them static. */
typedef struct transom_rpmsg {
  uint64_t opaque[12 + 4 * sizeof(void *)];
} transom_rpmsg;

typedef struct transom_rpmsg_carrier {
  uint64_t opaque[108 + 12 * sizeof(void *)];
} transom_rpmsg_carrier;

/* The library keeps a pointer to it, so make it static const. */
typedef struct transom_rpmsg_hooks {
  void *context;
  /* For your own stack. Sends to this address, or returns false if there is no buffer now. It runs
   * within ring, transmit and poll, in one context at a time, and never under the lock below. */
  bool (*send)(void *context, uint32_t to, const void *bytes, size_t len);
  /* For this library's stack. Interrupts Linux about ring 0 or 1. It must not block, nor lose the
   * number of one ring for the other's. */
  void (*kick)(void *context, uint32_t ring);
  /* As the window's wake hook. It is called from wherever transom_rpmsg_receive is. */
  void (*wake)(void *context);
  /* Keep the contexts that call here apart, for at most the copy of one message. With a callback in
   * an interrupt, they mask it. They are taken under the window's lock, so they are not the same
   * mutex. Both may be NULL if there is only one context. */
  uint32_t (*lock)(void *context);
  void (*unlock)(void *context, uint32_t state);
} transom_rpmsg_hooks;

/* Sets up a channel on your own stack, in which you create and announce the endpoint. */
transom_status transom_rpmsg_init(transom_rpmsg *rpmsg, const transom_rpmsg_hooks *hooks);

/* Takes a message from that endpoint's callback. It sends nothing and never waits. */
transom_status transom_rpmsg_receive(transom_rpmsg *rpmsg, uint32_t from, const void *bytes, size_t len);

/* The firmware has a real window too, so this link only answers a host that cannot attach it. */
#define TRANSOM_RPMSG_FALLBACK 0x1

/* Has the channel carry the link of this window, whose two regions lie in the firmware's own RAM.
 * It has no hooks for a cache. Linux fits its region to peer_size. */
transom_status transom_rpmsg_carry(transom_rpmsg *rpmsg, transom_rpmsg_carrier *carrier,
                                   const transom_window *window, uint32_t flags);

/* Sends what the carried link has just written. */
void transom_rpmsg_transmit(transom_rpmsg *rpmsg);

/* Rings the host about a real window. */
void transom_rpmsg_ring(transom_rpmsg *rpmsg);

/* Takes what has come and sends all that is due. Returns whether the firmware may sleep. Firmware
 * whose calls never wait calls it in its loop, as does any before a long pause: a send completes
 * once it is in the link's region, and its packets may be waiting for buffers. */
bool transom_rpmsg_poll(transom_rpmsg *rpmsg);

/* Ends the carried link's session, which both sides see as a reset. A link that has been closed
 * needs this before it is set up again. */
void transom_rpmsg_restart(transom_rpmsg *rpmsg);

/* ---- With no other stack ---- */

/* A resource table with one RPMsg device, as remoteproc reads it. Put it in the section
 * .resource_table, in memory that the loader writes and this core does not cache. No start-up code
 * may copy or clear it. */
typedef struct transom_resource_table {
  uint32_t version, entries, reserved[2], offset;
  uint32_t type, id, notify_id, features, host_features, config_len;
  uint8_t status, ring_count, padding[2];
  struct {
    uint32_t address, align, count, notify_id, host_address;
  } rings[2];
} transom_resource_table;

/* In place of a ring's address, leaves the choice to Linux. */
#define TRANSOM_RING_ANYWHERE 0xFFFFFFFFu

/* Its initializer. The rings' addresses are this core's. Each has `count` buffers, a power of two up
 * to 256, and its second part aligned to `align`. */
#define TRANSOM_RESOURCE_TABLE(to_host, from_host, count, align)                            \
  {1, 1, {0, 0}, 20, /* RSC_VDEV */ 3, /* VIRTIO_ID_RPMSG */ 7, 0, /* names */ 1, 0, 0, 0, 2, {0, 0}, \
   {{(to_host), (align), (count), 0, 0}, {(from_host), (align), (count), 1, 0}}}

/* Where the stack may read and write, in aligned words. Neither area may be cached. */
typedef struct transom_virtio {
  const char *name; /* The channel's, of 1 to 31 bytes. The library keeps the pointer. */
  const transom_resource_table *table; /* Your own, or on i.MX the copy in the tree's rsc-table. */
  void *rings;
  size_t rings_size;
  void *buffers; /* What the device tree calls vdev0buffer. */
  size_t buffers_size;
  uint64_t buffers_at; /* Linux's address for it. */
} transom_virtio;

/* Sets up a channel that drives the vrings and announces itself. The mailbox's interrupt only has
 * to wake the link. */
transom_status transom_rpmsg_init_virtio(transom_rpmsg *rpmsg, const transom_rpmsg_hooks *hooks,
                                         const transom_virtio *virtio);

/* What was last found wrong with Linux's rings, and the value in question; or NULL. Call it while no
 * other call on the channel runs. */
const char *transom_rpmsg_fault(const transom_rpmsg *rpmsg, uint32_t *value);

#ifdef __cplusplus
}
#endif

#endif
