/* Transom's shared-memory format: see docs/format.md. Generated from the transom-layout crate.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */

#ifndef TRANSOM_LAYOUT_H
#define TRANSOM_LAYOUT_H

#include <stdint.h>

#ifndef TRANSOM_ALIGNED
#define TRANSOM_ALIGNED(n) __attribute__((aligned(n)))
#endif

// A whole message, inline or in one buffer.
#define TRANSOM_KIND_MESSAGE 1

// Begins a message that follows in `KIND_MORE` frames. Body: `Start`.
#define TRANSOM_KIND_START 2

// The next bytes of the started message.
#define TRANSOM_KIND_MORE 3

// The sender gives up the started message.
#define TRANSOM_KIND_STOP 4

// The sender lacks credit. The tag is the amount that it needs.
#define TRANSOM_KIND_WANT 5

// The envelope of a message that moves once it is matched. Body: `Offer`, then any `Span`s.
#define TRANSOM_KIND_OFFER 6

// Asks for an offered message by SAR. The tag is the offer's `send`. Body: `Accept`.
#define TRANSOM_KIND_ACCEPT 7

// The next bytes of an accepted message. The tag is the `receive` of its `Accept`.
#define TRANSOM_KIND_DATA 8

// The receiver's last word on an offer. The tag is the offer's `send`. Body: `Done`.
#define TRANSOM_KIND_DONE 9

// Asks the receiver to drop an offer unless it has matched. Body: the same `Offer`.
#define TRANSOM_KIND_WITHDRAW 10

// The sender has ended an offer, matched or not. Body: the same `Offer`.
#define TRANSOM_KIND_REVOKE 11

// A handler's reply: an active message in one frame that needs no credit.
#define TRANSOM_KIND_REPLY 12

// The next bytes of the newest offer, sent before any answer. Only with `CAP_AHEAD`.
#define TRANSOM_KIND_AHEAD 19

// A `KIND_ACCEPT` that keeps the offer's `KIND_AHEAD` frames. Only with `CAP_AHEAD`.
#define TRANSOM_KIND_RESUME 20

// The payload is in the pool, and the body ends in a `BufferRef`.
#define TRANSOM_FLAG_BUFFER 1

// The message is tagged.
#define TRANSOM_FLAG_TAGGED 2

// The body starts with 64 bits for the receiver's completion.
#define TRANSOM_FLAG_REMOTE_DATA 4

// On `KIND_START`: credit is paid frame by frame, and the sender awaits the receiver's report.
#define TRANSOM_FLAG_CONFIRM 8

// The message is for a handler. Its tag is the header, and its remote data the handler's id.
#define TRANSOM_FLAG_ACTIVE 16

// On `KIND_OFFER`: a `SegmentRef` stands in place of the spans.
#define TRANSOM_FLAG_SEGMENT 32

// On `KIND_OFFER`: the receiver may read the bytes in place for as long as it likes.
#define TRANSOM_FLAG_VIEWABLE 64

// On `KIND_ACCEPT`, to a side with `CAP_GPU`: the bytes go to GPU memory, so long frames are best.
#define TRANSOM_FLAG_TO_GPU 32

// The receiver has all that it asked for.
#define TRANSOM_STATUS_OK 0

// The offer was withdrawn before it matched.
#define TRANSOM_STATUS_WITHDRAWN 1

// The receiver gave up.
#define TRANSOM_STATUS_ABORTED 2

// An address in the offer could not be read.
#define TRANSOM_STATUS_BAD_ADDRESS 3

// The most `Span`s in an offer.
#define TRANSOM_MAX_SPANS 4

// In the upper half of a `Span`'s address: it names GPU memory. Only with `CAP_GPU`.
#define TRANSOM_ADDRESS_GPU 2147483648

// The smallest slot: every frame without a payload fits it.
#define TRANSOM_MIN_SLOT_SIZE 64

// The largest slot.
#define TRANSOM_MAX_SLOT_SIZE 65536

// The most slots in a region.
#define TRANSOM_MAX_SLOT_COUNT 16384

// The largest cache line.
#define TRANSOM_MAX_LINE 4096

// Buffers whose size is a multiple of this start at a multiple of it.
#define TRANSOM_PAGE_SIZE 4096

// The largest region.
#define TRANSOM_MAX_REGION_SIZE 1073741824

// Asks for a session, or answers. Body: `Terms`.
#define TRANSOM_PACKET_HELLO 1

// Asks for the same `PACKET_HELLO` again, with this cookie. Body: `Terms`.
#define TRANSOM_PACKET_COOKIE 2

// Belongs to a session. Body: a `Report` with `PACKET_REPORT`, then bytes of the stream.
#define TRANSOM_PACKET_DATA 3

// The sender has no such session. `detail` is a `RESET_` value.
#define TRANSOM_PACKET_RESET 4

// The body starts with the sender's `Report`.
#define TRANSOM_PACKET_REPORT 1

// The sender has seen a gap, and wants the stream again from `ack`.
#define TRANSOM_PACKET_NAK 2

// The sender wants an answer without delay.
#define TRANSOM_PACKET_URGENT 4

// With `PACKET_REPORT`: the sender's region is closed, and all its frames are acknowledged.
#define TRANSOM_PACKET_CLOSED 8

// This is the first answer to the packet in `echo`, which wanted one. It times a round trip.
#define TRANSOM_PACKET_ANSWER 16

// The session has ended, or was never known.
#define TRANSOM_RESET_UNKNOWN 0

// The sender has no room for another peer.
#define TRANSOM_RESET_FULL 1

// The sender cannot use the other side's terms or region.
#define TRANSOM_RESET_REFUSED 2

// Where the positions in a stream start, so that every session wraps them early.
#define TRANSOM_SEQUENCE_START 4294966784

// The smallest MTU: it holds a `Packet`, a `Report` and a `Header`.
#define TRANSOM_MIN_MTU 128

// The bytes `TRSM`.
#define TRANSOM_MAGIC 1297306196

// The version of the format.
#define TRANSOM_VERSION 1

// The low bits of `hello`: the writer's session id, never 0.
#define TRANSOM_HELLO_ID_MASK 32767

// Where `hello` echoes the other side's session id.
#define TRANSOM_HELLO_ECHO_SHIFT 16

// Set in `hello` once the rest of the region is valid.
#define TRANSOM_HELLO_READY 2147483648

// In `closed`: the writer has left this session, and the window stays in use for the next.
#define TRANSOM_CLOSED_SESSION 1

// In `closed`: the writer also asks the other side to stop touching a fixed window.
#define TRANSOM_CLOSED_WINDOW 2

// In `closed`, between processes: the writer has given the session up, and its peer sees a reset.
#define TRANSOM_CLOSED_RESET 3

// The writer stores unexpected messages: it grants credit, and takes tags and offers.
#define TRANSOM_CAP_MATCHING 1

// The writer may pull from the addresses in an offer.
#define TRANSOM_CAP_PEER_COPY 2

// The writer takes active messages.
#define TRANSOM_CAP_ACTIVE 4

// The writer takes writes and reads of its registered memory.
#define TRANSOM_CAP_RMA 8

// The writer does atomics on integers.
#define TRANSOM_CAP_ATOMICS 16

// The writer does atomics on floats and complex numbers.
#define TRANSOM_CAP_FLOAT_ATOMICS 32

// The writer takes offers whose bytes lie in the sender's pool.
#define TRANSOM_CAP_LOANS 64

// The writer may attach the other side's segments.
#define TRANSOM_CAP_SEGMENTS 128

// A `Futex` follows the writer's report.
#define TRANSOM_CAP_FUTEX 256

// The writer takes `KIND_AHEAD` and `KIND_RESUME`.
#define TRANSOM_CAP_AHEAD 512

// The writer, a Linux process, takes file descriptors with messages.
#define TRANSOM_CAP_DESCRIPTORS 1024

// The writer, a Linux process, opens the handles of GPU allocations.
#define TRANSOM_CAP_GPU 2048

// The writer, a Linux process, attaches its peer's memory by XPMEM.
#define TRANSOM_CAP_XPMEM 4096

// While the writer's `room` is odd, it need not be rung for room until few of its frames wait.
#define TRANSOM_CAP_LOW_WATER 8192

// Where the counts of slots and of credit start. Every session wraps them early, so that
// arithmetic that cannot wrap fails at once and not after days.
#define TRANSOM_COUNT_START 4294967264

// A slot's stamp is its count with this bit set, and so never 0.
#define TRANSOM_STAMP_BIT 2147483648

// In `wake`: ring after every frame and every report.
#define TRANSOM_WAKE_ALWAYS 0

// In `wake`: the writer is polling, so neither fence nor ring.
#define TRANSOM_WAKE_POLLING 1

// The credit that a message costs on top of the payload that it sends unasked.
#define TRANSOM_MESSAGE_COST 256

// The credit that the connecting side of a fresh link has before it is accepted.
#define TRANSOM_FIRST_CREDIT 16384

// The most unspent credit that a side may grant.
#define TRANSOM_MAX_CREDIT 1073741824

// Bytes for registered memory. Body: `Access`, then the payload.
#define TRANSOM_KIND_WRITE 13

// Asks for bytes of registered memory. Body: `Access`.
#define TRANSOM_KIND_READ 14

// As `KIND_READ`, from an initiator that would rather pull them.
#define TRANSOM_KIND_PULL 15

// Changes numbers in registered memory. Body: `Atomic`, then the operands and any comparands.
#define TRANSOM_KIND_ATOMIC 16

// Answers the oldest open request. Body: `Done`, then the next bytes of any result.
#define TRANSOM_KIND_RESULT 17

// Answers the oldest open request, a `KIND_PULL`. Body: the `Span` to pull from.
#define TRANSOM_KIND_GRANT 18

// More `KIND_RESULT` frames follow for this request.
#define TRANSOM_STATUS_MORE 4

// The key names no registered memory.
#define TRANSOM_STATUS_BAD_KEY 5

// The key lacks the right.
#define TRANSOM_STATUS_NOT_PERMITTED 6

// The bytes are not all within the registered memory.
#define TRANSOM_STATUS_OUT_OF_BOUNDS 7

// The target does not do this operation on this type.
#define TRANSOM_STATUS_UNSUPPORTED 8

// The most requests that may await their last answer.
#define TRANSOM_MAX_REQUESTS 8

// The most bytes that an atomic fetches.
#define TRANSOM_MAX_FETCH 512

// The smaller of target and operand.
#define TRANSOM_ATOMIC_MIN 0

// The larger of target and operand.
#define TRANSOM_ATOMIC_MAX 1

// Their sum. Integers wrap.
#define TRANSOM_ATOMIC_SUM 2

// Their product. Integers wrap.
#define TRANSOM_ATOMIC_PRODUCT 3

// 1 if neither is 0, else 0.
#define TRANSOM_ATOMIC_LOGICAL_AND 4

// 1 if either is not 0, else 0.
#define TRANSOM_ATOMIC_LOGICAL_OR 5

// 1 if just one is not 0, else 0.
#define TRANSOM_ATOMIC_LOGICAL_XOR 6

// Their bitwise and.
#define TRANSOM_ATOMIC_AND 7

// Their bitwise or.
#define TRANSOM_ATOMIC_OR 8

// Their bitwise exclusive or.
#define TRANSOM_ATOMIC_XOR 9

// The target as it is. There is no operand.
#define TRANSOM_ATOMIC_READ 10

// The operand.
#define TRANSOM_ATOMIC_WRITE 11

// The operand, if comparand == target.
#define TRANSOM_ATOMIC_SWAP_EQ 12

// The operand, if comparand != target.
#define TRANSOM_ATOMIC_SWAP_NE 13

// The operand, if comparand <= target.
#define TRANSOM_ATOMIC_SWAP_LE 14

// The operand, if comparand < target.
#define TRANSOM_ATOMIC_SWAP_LT 15

// The operand, if comparand >= target.
#define TRANSOM_ATOMIC_SWAP_GE 16

// The operand, if comparand > target.
#define TRANSOM_ATOMIC_SWAP_GT 17

// The operand's bits where the comparand has ones, and the target's elsewhere.
#define TRANSOM_ATOMIC_SWAP_MASKED 18

// A number type is one of the four classes, plus the base-2 logarithm of its size in bytes.
#define TRANSOM_TYPE_UNSIGNED 0

// Two's complement.
#define TRANSOM_TYPE_SIGNED 16

// IEEE 754, of 4 or 8 bytes.
#define TRANSOM_TYPE_FLOAT 32

// A real and then an imaginary float, of 8 or 16 bytes together.
#define TRANSOM_TYPE_COMPLEX 48

// The first bytes of every packet.
typedef struct transom_packet {
  // The CRC-32 (ISO-HDLC) of all the bytes that follow.
  uint32_t checksum;
  // `PACKET_HELLO`, `PACKET_COOKIE`, `PACKET_DATA` or `PACKET_RESET`.
  uint8_t kind;
  // `PACKET_REPORT`, `PACKET_NAK`, `PACKET_URGENT`, `PACKET_CLOSED` and `PACKET_ANSWER` bits.
  uint8_t flags;
  // What the kind says, or 0.
  uint16_t detail;
  // The sender's session id, never 0 in a session.
  uint32_t from;
  // The receiver's session id, or 0 if the sender does not know it yet.
  uint32_t to;
  // Counts the sender's data packets from `COUNT_START`. Bytes sent again get a new number.
  uint32_t number;
  // The highest `number` that the sender has received.
  uint32_t echo;
  // The position in the sender's stream of this packet's first byte.
  uint32_t sequence;
  // The position in the other stream before which the sender has every byte.
  uint32_t ack;
} transom_packet;

// What one side of a bridge can take.
typedef struct transom_terms {
  // `MAGIC`. The same in every version.
  uint32_t magic;
  // `VERSION`. At the same offset in every version.
  uint32_t version;
  // The longest packet, at least `MIN_MTU`.
  uint32_t mtu;
  // The most bytes of the stream that may be on their way to this side.
  uint32_t window;
  // The largest region that this side can mirror.
  uint32_t room;
  // The longest that this side holds an acknowledgement back, in microseconds.
  uint32_t ack_delay;
  // What the other side's last `PACKET_COOKIE` held, or zeros.
  uint8_t cookie[8];
} transom_terms;

// The sizes of a region's parts. Each side chooses those of its own region.
//
// ```
// use transom_layout::Geometry;
//
// const SMALL: Geometry =
//     Geometry { line: 32, slot_size: 64, slot_count: 2, buffer_size: 128, buffer_count: 2 };
// const _: () = assert!(SMALL.check().is_ok());
// assert_eq!(SMALL.region_size(), 480);
// ```
typedef struct transom_geometry {
  // The larger cache line of the two sides: a power of two from 8 to `MAX_LINE`.
  uint32_t line;
  // Bytes in a slot: a multiple of `line` from `MIN_SLOT_SIZE` to `MAX_SLOT_SIZE`.
  uint32_t slot_size;
  // The number of slots: a power of two up to `MAX_SLOT_COUNT`.
  uint32_t slot_count;
  // Bytes in a pool buffer: a multiple of `line`, and 0 only if there are no buffers.
  uint32_t buffer_size;
  // The number of pool buffers. With none, every payload travels in slots.
  uint32_t buffer_count;
} transom_geometry;

// The first bytes of a region. They change seldom, so the reader keeps them cached.
typedef struct transom_header {
  // Session id, echo and ready bit. The same in every version.
  uint32_t hello;
  // `MAGIC`. The same in every version.
  uint32_t magic;
  // `VERSION`. At the same offset in every version.
  uint32_t version;
  // `CAP_` bits.
  uint32_t capabilities;
  // The sizes of this region's parts.
  struct transom_geometry geometry;
  // Where the report lies.
  uint32_t report_offset;
  // Where the first slot lies.
  uint32_t slots_offset;
  // Where the first buffer lies.
  uint32_t pool_offset;
  // The size of the whole region.
  uint32_t size;
  // 0, or a `CLOSED_` value once the writer has published its last frame.
  uint32_t closed;
  // `WAKE_ALWAYS`, `WAKE_POLLING`, or the stamp of the slot that the writer awaits.
  uint32_t wake;
  // Changed each time that the writer goes to sleep waiting for a new report.
  uint32_t room;
} transom_header;

// What the writer of a region says about the other direction. It changes often, so it has a cache
// line of its own, which the reader fetches only when it runs out of room.
typedef struct transom_report {
  // The count of the next slot that the writer will read.
  uint32_t consumed;
  // The count up to which the other side may spend credit.
  uint32_t credit;
  // The unspent credit that the other side is sure of once its messages have been received.
  uint32_t credit_share;
  // The most unspent credit that the writer ever grants, or 0 before its first grant.
  uint32_t credit_max;
  // The stamp of the latest `KIND_START` frame whose message the writer gave up, or 0.
  uint32_t refused;
  // How many of its own offers the writer has revoked.
  uint32_t revoked;
  // Changes while the writer is alive, if it keeps a heartbeat. Else 0.
  uint32_t heartbeat;
  // The longest payload of an active message that the writer takes, or 0 before its first grant.
  uint32_t active_max;
} transom_report;

// A second doorbell between Linux processes. With `CAP_FUTEX`, it follows the report.
typedef struct transom_futex {
  // The word on which the other side sleeps. 0 until the writer can ring it, and then changed
  // by each ring.
  uint32_t rings;
  // 1 while the writer wants to be rung on the other side's `rings`, and 0 for the socket.
  uint32_t on_futex;
} transom_futex;

// The first bytes of every slot.
typedef struct TRANSOM_ALIGNED(8) transom_frame {
  // The slot's count with `STAMP_BIT` set. Writing it publishes the slot, so it goes last.
  uint32_t stamp;
  // A `KIND_` value.
  uint8_t kind;
  // `FLAG_` bits.
  uint8_t flags;
  // How many bytes of the body are used.
  uint16_t size;
  // The message's tag, or what the kind says.
  uint64_t tag;
} transom_frame;

// The smallest slot. In a larger one the body is longer.
typedef struct TRANSOM_ALIGNED(8) transom_slot {
  // What the body means.
  struct transom_frame frame;
  // The records of the frame's kind, then the payload or a `BufferRef`.
  uint8_t body[48];
} transom_slot;

// Names a payload in the pool.
typedef struct transom_buffer_ref {
  // Where the payload starts, from the start of the region. A multiple of 4.
  uint32_t offset;
  // The payload's length.
  uint32_t size;
} transom_buffer_ref;

// The body of a `KIND_START` frame.
typedef struct TRANSOM_ALIGNED(8) transom_start {
  // The length of the whole message, never 0.
  uint64_t length;
} transom_start;

// The body of a `KIND_OFFER` frame.
typedef struct TRANSOM_ALIGNED(8) transom_offer {
  // The length of the whole message.
  uint64_t length;
  // The sender's name for this send.
  uint64_t send;
} transom_offer;

// A piece of the sender's memory from which the receiver may pull.
typedef struct TRANSOM_ALIGNED(8) transom_span {
  // Where it starts, in terms that the two platforms share.
  uint64_t address;
  // Its length.
  uint64_t length;
} transom_span;

// The body of a `KIND_ACCEPT` frame.
typedef struct TRANSOM_ALIGNED(8) transom_accept {
  // The receiver's name for this receive.
  uint64_t receive;
  // The first byte wanted. Those before it were pulled.
  uint64_t offset;
  // One past the last byte wanted.
  uint64_t end;
} transom_accept;

// The body of a `KIND_DONE` frame.
typedef struct transom_done {
  // A `STATUS_` value.
  uint32_t status;
  // Written as 0, and ignored.
  uint32_t reserved;
} transom_done;

// A place in a segment of the sender.
typedef struct TRANSOM_ALIGNED(8) transom_segment_ref {
  // The name that the two platforms have for the segment on this link, never 0.
  uint64_t segment;
  // Where the bytes start in it.
  uint64_t offset;
} transom_segment_ref;

// Which registered bytes a write or a read concerns.
typedef struct TRANSOM_ALIGNED(8) transom_access {
  // The target's name for the memory.
  uint64_t key;
  // Where the whole operation starts in it.
  uint64_t offset;
  // The length of the whole operation.
  uint64_t length;
  // How many of its bytes come before this frame's.
  uint64_t done;
} transom_access;

// What an atomic does, and to which registered numbers.
typedef struct TRANSOM_ALIGNED(8) transom_atomic {
  // The target's name for the memory.
  uint64_t key;
  // Where the first number starts in it, in bytes.
  uint64_t offset;
  // How many numbers there are.
  uint32_t count;
  // An `ATOMIC_` value.
  uint8_t operation;
  // A `TYPE_` class, plus the logarithm of the size.
  uint8_t number;
  // Not 0 if the former values are wanted.
  uint8_t fetch;
  // Written as 0, and ignored.
  uint8_t reserved;
} transom_atomic;

#endif  /* TRANSOM_LAYOUT_H */
