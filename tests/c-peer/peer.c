// The sections follow those of docs/format.md.

#include "peer.h"

#include <stdatomic.h>

#define acquire() atomic_thread_fence(memory_order_acquire)
#define release() atomic_thread_fence(memory_order_release)
#define full_barrier() atomic_thread_fence(memory_order_seq_cst)

#define HEADER_WORD(region, field) (region)[offsetof(transom_header, field) / 4]
#define FRAME_SIZE ((uint32_t)sizeof(transom_frame))

// Regions

static void copy_out(void *to, const volatile uint32_t *from, size_t size) {
    uint8_t *bytes = to;
    uint32_t word = 0;
    for (size_t i = 0; i < size; i++, word >>= 8) {
        if (i % 4 == 0) word = from[i / 4];
        bytes[i] = (uint8_t)word;
    }
}

static void copy_in(volatile uint32_t *to, const void *from, size_t size) {
    const uint8_t *bytes = from;
    for (size_t i = 0; i < size; i += 4) {
        uint32_t word = 0;
        for (size_t j = 0; j < 4 && i + j < size; j++) word |= (uint32_t)bytes[i + j] << (8 * j);
        to[i / 4] = word;
    }
}

static uint32_t round_up(uint32_t value, uint32_t line) { return (value + line - 1) & ~(line - 1); }

static bool part_fits(const transom_header *header, uint32_t offset, uint32_t size) {
    return offset % 8 == 0 && offset <= header->size && size <= header->size - offset;
}

static const char *check_header(const transom_header *header, uint32_t memory) {
    uint32_t size = header->geometry.slot_size, count = header->geometry.slot_count;
    if (header->magic != TRANSOM_MAGIC) return "wrong magic";
    if (header->version != TRANSOM_VERSION) return "wrong version";
    if (header->size > memory) return "the region is larger than its memory";
    if (size % 8 || size < TRANSOM_MIN_SLOT_SIZE || size > TRANSOM_MAX_SLOT_SIZE)
        return "bad slot size";
    if (count == 0 || count & (count - 1) || count > TRANSOM_MAX_SLOT_COUNT)
        return "bad slot count";
    if (!part_fits(header, header->report_offset, sizeof(transom_report)) ||
        !part_fits(header, header->slots_offset, size * count) ||
        !part_fits(header, header->pool_offset, 0))
        return "a part lies outside the region";
    return NULL;
}

bool peer_init(struct peer *peer) {
    const transom_geometry *geometry = &peer->geometry;
    transom_header *ours = &peer->ours;
    ours->magic = TRANSOM_MAGIC;
    ours->version = TRANSOM_VERSION;
    ours->geometry = *geometry;
    ours->report_offset = round_up(sizeof(transom_header), geometry->line);
    ours->slots_offset =
        round_up(ours->report_offset + (uint32_t)sizeof(transom_report), geometry->line);
    ours->pool_offset = ours->slots_offset + geometry->slot_count * geometry->slot_size;
    ours->size = ours->pool_offset + geometry->buffer_count * geometry->buffer_size;
    ours->wake = TRANSOM_WAKE_ALWAYS;
    return geometry->buffer_count <= PEER_MAX_BUFFERS && !check_header(ours, peer->own_size);
}

// The index of the first word of the slot with this count.
static uint32_t slot_word(const transom_header *header, uint32_t count) {
    uint32_t number = count & (header->geometry.slot_count - 1);
    return (header->slots_offset + number * header->geometry.slot_size) / 4;
}

// Wake-up

// `stamp` is that of the slot just published, or 0 after a report.
static void wake(struct peer *peer, uint32_t stamp) {
    if (HEADER_WORD(peer->other, wake) == TRANSOM_WAKE_POLLING) return;
    full_barrier();
    uint32_t wanted = HEADER_WORD(peer->other, wake), room = HEADER_WORD(peer->other, room);
    if (wanted == TRANSOM_WAKE_POLLING) return;
    if (wanted != TRANSOM_WAKE_ALWAYS) {
        if (stamp ? stamp != wanted : room == peer->session.rung_room) return;
        if (!stamp) peer->session.rung_room = room;
    }
    peer->ring();
}

// Sessions on a fixed window

static uint32_t hello(uint32_t id, uint32_t echo) { return id | echo << TRANSOM_HELLO_ECHO_SHIFT; }

static void say_hello(struct peer *peer, uint32_t ready) {
    full_barrier();
    HEADER_WORD(peer->own, hello) = hello(peer->id, peer->other_id) | ready;
    full_barrier();
    peer->ring();
}

static void write_region(struct peer *peer) {
    peer->session = (struct peer_session){
        .report = {.consumed = TRANSOM_COUNT_START, .credit = TRANSOM_COUNT_START},
        .sent = TRANSOM_COUNT_START,
        .consumed = TRANSOM_COUNT_START,
        .spent = TRANSOM_COUNT_START,
    };
    const transom_header *ours = &peer->ours;
    copy_in(peer->own + 1, (const uint8_t *)ours + 4, sizeof *ours - 4); // All but `hello`.
    copy_in(peer->own + ours->report_offset / 4, &peer->session.report, sizeof(transom_report));
    for (uint32_t n = 0; n < ours->geometry.slot_count; n++) peer->own[slot_word(ours, n)] = 0;
}

// PEER_OK while the link is up. Otherwise this takes the handshake one step further.
static enum peer_status shake_hands(struct peer *peer) {
    uint32_t theirs = HEADER_WORD(peer->other, hello);
    uint32_t id = theirs & TRANSOM_HELLO_ID_MASK;
    uint32_t echo = theirs >> TRANSOM_HELLO_ECHO_SHIFT & TRANSOM_HELLO_ID_MASK;
    bool same = id == peer->other_id && echo == peer->id, ready = theirs & TRANSOM_HELLO_READY;
    acquire();

    switch (peer->state) {
    case HELLO_START:
        do echo = (echo + 1) & TRANSOM_HELLO_ID_MASK;
        while (echo == 0 || echo == peer->id);
        peer->id = echo;
        peer->other_id = id;
        say_hello(peer, 0);
        peer->state = HELLO_ECHO;
        break;
    case HELLO_ECHO:
        if (echo == peer->id) {
            peer->other_id = id;
            write_region(peer);
            say_hello(peer, TRANSOM_HELLO_READY);
            peer->state = HELLO_READY;
        } else if (id != peer->other_id) {
            peer->other_id = id;
            say_hello(peer, 0);
        } else {
            return PEER_WAIT;
        }
        break;
    case HELLO_READY:
        if (!same) {
            peer->state = HELLO_START;
        } else if (ready) {
            copy_out(&peer->session.theirs, peer->other, sizeof(transom_header));
            acquire();
            if (HEADER_WORD(peer->other, hello) != theirs) break;
            peer->fault = check_header(&peer->session.theirs, peer->other_size);
            if (peer->fault) return PEER_FAULT;
            peer->state = HELLO_UP;
        } else {
            return PEER_WAIT;
        }
        break;
    case HELLO_UP:
        if (same && ready) return PEER_OK;
        peer->state = HELLO_START;
        return PEER_RESET;
    }
    return PEER_AGAIN;
}

// What was just read counts only if the session still stands, and that goes for a fault too.
static enum peer_status conclude(struct peer *peer, enum peer_status status, const char *fault) {
    acquire();
    if (shake_hands(peer) != PEER_OK) return PEER_RESET;
    if (!fault) return status;
    peer->fault = fault;
    peer->state = HELLO_START;
    return PEER_FAULT;
}

static enum peer_status follow_close(struct peer *peer, uint32_t closed) {
    if (conclude(peer, PEER_OK, NULL) != PEER_OK) return PEER_RESET;
    peer->state = HELLO_START;
    if (closed != TRANSOM_CLOSED_WINDOW) return PEER_RESET;
    peer->id = 0;
    say_hello(peer, 0);
    return PEER_CLOSED;
}

// Sending

static const char *read_report(struct peer *peer, transom_report *report) {
    struct peer_session *s = &peer->session;
    const volatile uint32_t *words = peer->other + s->theirs.report_offset / 4;
    uint32_t consumed = words[offsetof(transom_report, consumed) / 4];
    acquire();
    copy_out(report, words, sizeof *report);
    if (consumed - s->consumed > s->sent - s->consumed) return "bad consumed count";
    if (report->credit - s->spent > TRANSOM_MAX_CREDIT) return "bad credit";
    s->consumed = consumed;
    // Slots are consumed in order, so their buffers come back in order.
    while (s->buffers_freed != s->buffers_taken &&
           s->buffer_slot[s->buffers_freed % PEER_MAX_BUFFERS] - consumed >= s->sent - consumed)
        s->buffers_freed++;
    return NULL;
}

// Publishes a frame if there is room. Data that does not fit the slot goes into a buffer.
static bool put(struct peer *peer, transom_frame frame, const void *data, uint32_t size) {
    struct peer_session *s = &peer->session;
    const transom_geometry *geometry = &peer->geometry;
    if (s->sent - s->consumed >= geometry->slot_count) return false;

    transom_buffer_ref ref;
    if (size > geometry->slot_size - FRAME_SIZE) {
        if (s->buffers_taken - s->buffers_freed == geometry->buffer_count) return false;
        uint32_t offset = peer->ours.pool_offset + s->next_buffer * geometry->buffer_size;
        if (++s->next_buffer == geometry->buffer_count) s->next_buffer = 0;
        s->buffer_slot[s->buffers_taken++ % PEER_MAX_BUFFERS] = s->sent;
        copy_in(peer->own + offset / 4, data, size);
        ref = (transom_buffer_ref){.offset = offset, .size = size};
        frame.flags |= TRANSOM_FLAG_BUFFER;
        data = &ref;
        size = sizeof ref;
    }
    volatile uint32_t *slot = peer->own + slot_word(&peer->ours, s->sent);
    frame.size = (uint16_t)size;
    frame.stamp = s->sent++ | TRANSOM_STAMP_BIT;
    copy_in(slot + FRAME_SIZE / 4, data, size);
    copy_in(slot + 1, (const uint8_t *)&frame + 4, FRAME_SIZE - 4); // All but the stamp.
    release();
    slot[0] = frame.stamp;
    wake(peer, frame.stamp);
    return true;
}

// The largest payload of one frame.
static uint32_t max_payload(const transom_geometry *geometry) {
    uint32_t in_slot = geometry->slot_size - FRAME_SIZE;
    return geometry->buffer_count && geometry->buffer_size > in_slot ? geometry->buffer_size
                                                                     : in_slot;
}

static enum peer_status send_step(struct peer *peer, const transom_report *report,
                                  const uint8_t *data, size_t length) {
    struct peer_session *s = &peer->session;
    bool pays = s->theirs.capabilities & TRANSOM_CAP_MATCHING;
    uint32_t credit = pays ? report->credit - s->spent : UINT32_MAX;
    uint32_t most = max_payload(&peer->geometry);

    if (s->send_state == SEND_CONFIRM) {
        if (s->consumed != s->sent) return PEER_WAIT;
        s->send_state = SEND_IDLE;
        if (report->refused == s->send_stamp) return PEER_REFUSED;
        peer->sends.streamed++;
        return PEER_OK;
    }
    if (s->send_state == SEND_STREAM) {
        uint32_t frames = (s->sent - s->send_stamp) % TRANSOM_STAMP_BIT;
        bool start_consumed = frames > s->sent - s->consumed;
        if (start_consumed && report->refused == s->send_stamp) {
            if (!put(peer, (transom_frame){.kind = TRANSOM_KIND_STOP}, NULL, 0)) return PEER_WAIT;
            s->send_state = SEND_IDLE;
            return PEER_REFUSED;
        }
        uint32_t size = credit < most ? credit : most;
        if (size > length - s->send_done) size = (uint32_t)(length - s->send_done);
        transom_frame more = {.kind = TRANSOM_KIND_MORE};
        if (size == 0 || !put(peer, more, data + s->send_done, size)) return PEER_WAIT;
        if (pays) s->spent += size;
        s->send_done += size;
        if (s->send_done == length) s->send_state = SEND_CONFIRM;
        return PEER_AGAIN;
    }

    if (length <= most) {
        uint32_t cost = TRANSOM_MESSAGE_COST + (uint32_t)length;
        if (cost <= credit) {
            transom_frame message = {.kind = TRANSOM_KIND_MESSAGE};
            if (!put(peer, message, data, (uint32_t)length)) return PEER_WAIT;
            if (pays) s->spent += cost;
            s->send_state = SEND_IDLE;
            bool in_slot = length <= peer->geometry.slot_size - FRAME_SIZE;
            ++*(in_slot ? &peer->sends.in_slot : &peer->sends.in_buffer);
            return PEER_OK;
        }
        // The first grant and the sure share come unasked.
        if (report->credit_max == 0 || cost <= report->credit_share) return PEER_WAIT;
        if (s->send_state == SEND_IDLE && cost <= report->credit_max) {
            if (put(peer, (transom_frame){.kind = TRANSOM_KIND_WANT, .tag = cost}, NULL, 0)) {
                s->send_state = SEND_WANTED;
                peer->wants++;
            }
            return PEER_WAIT;
        }
        if (s->send_state == SEND_WANTED && s->consumed != s->sent) return PEER_WAIT;
    }

    transom_frame frame = {.kind = TRANSOM_KIND_START, .flags = TRANSOM_FLAG_CONFIRM};
    transom_start start = {.length = length};
    s->send_stamp = s->sent | TRANSOM_STAMP_BIT;
    if (credit < TRANSOM_MESSAGE_COST || !put(peer, frame, &start, sizeof start)) return PEER_WAIT;
    if (pays) s->spent += TRANSOM_MESSAGE_COST;
    s->send_done = 0;
    s->send_state = SEND_STREAM;
    return PEER_AGAIN;
}

enum peer_status peer_send(struct peer *peer, const void *data, size_t length) {
    enum peer_status status = shake_hands(peer);
    if (status != PEER_OK) return status;
    transom_report report;
    status = conclude(peer, PEER_OK, read_report(peer, &report));
    return status == PEER_OK ? send_step(peer, &report, data, length) : status;
}

// Receiving

// Where a frame's payload lies in the other side's region.
static const char *locate(const struct peer *peer, const transom_frame *frame, uint32_t body,
                          transom_buffer_ref *payload) {
    const transom_header *theirs = &peer->session.theirs;
    if (frame->size > theirs->geometry.slot_size - FRAME_SIZE) return "the body does not fit";
    *payload = (transom_buffer_ref){.offset = body * 4, .size = frame->size};
    if (!(frame->flags & TRANSOM_FLAG_BUFFER)) return NULL;
    if (frame->size != sizeof *payload) return "the body is no buffer reference";
    copy_out(payload, peer->other + body, sizeof *payload);
    bool inside = payload->offset % 4 == 0 && payload->offset >= theirs->pool_offset &&
                  payload->offset <= theirs->size &&
                  payload->size <= theirs->size - payload->offset;
    return inside ? NULL : "a buffer outside the pool";
}

// Takes one frame, and sets `status` if that ends a message.
static const char *take(struct peer *peer, uint32_t slot, uint8_t *data, size_t capacity,
                        size_t *length, enum peer_status *status) {
    struct peer_session *s = &peer->session;
    transom_frame frame;
    transom_buffer_ref payload;
    copy_out(&frame, peer->other + slot, sizeof frame);
    const char *fault = locate(peer, &frame, slot + FRAME_SIZE / 4, &payload);
    if (fault) return fault;
    const volatile uint32_t *bytes = peer->other + payload.offset / 4;
    int flags = frame.kind == TRANSOM_KIND_START ? TRANSOM_FLAG_CONFIRM : TRANSOM_FLAG_BUFFER;
    if (frame.flags & ~flags) return "a flag that a plain link does not take";

    switch (frame.kind) {
    case TRANSOM_KIND_MESSAGE:
        if (s->receive_stamp) return "a message inside a stream";
        *status = payload.size <= capacity ? PEER_OK : PEER_TOO_LONG;
        if (*status == PEER_OK) copy_out(data, bytes, *length = payload.size);
        ++*(frame.flags ? &peer->receives.in_buffer : &peer->receives.in_slot);
        return NULL;
    case TRANSOM_KIND_START:
        if (s->receive_stamp) return "a message inside a stream";
        if (!frame.flags || payload.size != sizeof(transom_start)) return "a bad start";
        copy_out(&s->receive_length, bytes, sizeof(transom_start));
        if (s->receive_length == 0) return "an empty stream";
        s->receive_stamp = s->report.consumed | TRANSOM_STAMP_BIT;
        s->receive_done = 0;
        s->report.refused = s->receive_length > capacity ? s->receive_stamp : 0;
        if (s->report.refused) *status = PEER_TOO_LONG;
        return NULL;
    case TRANSOM_KIND_MORE:
        if (!s->receive_stamp) return "bytes outside a stream";
        if (payload.size == 0 || payload.size > s->receive_length - s->receive_done)
            return "the bytes do not fit the stream";
        bool kept = s->report.refused != s->receive_stamp;
        if (kept) copy_out(data + s->receive_done, bytes, payload.size);
        s->receive_done += payload.size;
        if (s->receive_done < s->receive_length) return NULL;
        s->receive_stamp = 0;
        if (kept) {
            *length = (size_t)s->receive_length;
            *status = PEER_OK;
            peer->receives.streamed++;
        }
        return NULL;
    case TRANSOM_KIND_STOP:
        s->receive_stamp = 0;
        return NULL;
    default:
        return "a kind that a plain link does not take";
    }
}

enum peer_status peer_receive(struct peer *peer, void *data, size_t capacity, size_t *length) {
    struct peer_session *s = &peer->session;
    enum peer_status status = shake_hands(peer);
    if (status != PEER_OK) return status;

    uint32_t closed = HEADER_WORD(peer->other, closed);
    acquire();
    uint32_t slot = slot_word(&s->theirs, s->report.consumed);
    if (peer->other[slot] != (s->report.consumed | TRANSOM_STAMP_BIT))
        return closed ? follow_close(peer, closed) : PEER_WAIT;
    acquire();

    status = PEER_AGAIN;
    const char *fault = take(peer, slot, data, capacity, length, &status);
    status = conclude(peer, status, fault);
    if (peer->state != HELLO_UP) return status;

    volatile uint32_t *report = peer->own + peer->ours.report_offset / 4;
    report[offsetof(transom_report, refused) / 4] = s->report.refused;
    release();
    report[offsetof(transom_report, consumed) / 4] = ++s->report.consumed;
    wake(peer, 0);
    return status;
}
