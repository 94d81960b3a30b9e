// Transom for C++17: owners for what transom.h hands out. docs/cpp.md is the guide.
// SPDX-License-Identifier: MIT OR Apache-2.0
//
// Each call is the C call of that name. None throws, and none needs exceptions or RTTI.

#ifndef TRANSOM_HPP
#define TRANSOM_HPP

#include <transom.h>

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>
#if __cplusplus > 201703L
#include <ranges>
#endif

namespace transom {

// ---- Results ----

// A failure, with what transom_last_error had to say of it.
class Error {
 public:
  Error(transom_status status, std::string text) : status_(status), text_(std::move(text)) {}

  // That of the C call that has just returned `status`. Polling allocates nothing.
  static Error last(transom_status status) {
    bool is_routine = status == TRANSOM_WOULD_BLOCK || status == TRANSOM_PENDING ||
                      status == TRANSOM_TIMED_OUT;
    return {status, is_routine ? "" : transom_last_error()};
  }

  transom_status status() const noexcept { return status_; }
  const char *what() const noexcept {
    return text_.empty() ? transom_status_text(status_) : text_.c_str();
  }

 private:
  transom_status status_;
  std::string text_;
};

// What Result::value throws.
class Exception : public std::runtime_error {
 public:
  explicit Exception(const Error &error)
      : std::runtime_error(error.what()), status_(error.status()) {}
  transom_status status() const noexcept { return status_; }

 private:
  transom_status status_;
};

// A value or an Error, after std::expected.
template <class T = void>
class Result;

template <>
class [[nodiscard]] Result<void> {
 public:
  Result(Error error) : error_(std::move(error)) {}
  // From what a C call has just returned.
  explicit Result(transom_status status = TRANSOM_OK) {
    if (status < 0) error_ = Error::last(status);
  }

  explicit operator bool() const noexcept { return !error_; }
  transom_status status() const noexcept { return error_ ? error_->status() : TRANSOM_OK; }
  // Only after a failure.
  const Error &error() const noexcept { return *error_; }

  // After a failure it throws, or where exceptions are off prints the reason and aborts.
  void value() const {
    if (!error_) return;
#ifdef __cpp_exceptions
    throw Exception(*error_);
#else
    std::fprintf(stderr, "transom: %s\n", error_->what());
    std::abort();
#endif
  }

 private:
  std::optional<Error> error_;
};

template <class T>
class [[nodiscard]] Result : public Result<void> {
 public:
  Result(Error error) : Result<void>(std::move(error)) {}
  Result(T value) : value_(std::move(value)) {}

  T &value() & { return Result<void>::value(), *value_; }
  const T &value() const & { return Result<void>::value(), *value_; }
  T value() && { return std::move(value()); }
  // These check too.
  T &operator*() & { return value(); }
  const T &operator*() const & { return value(); }
  T operator*() && { return std::move(value()); }
  T *operator->() { return &value(); }
  const T *operator->() const { return &value(); }

 private:
  std::optional<T> value_;
};

// ---- Arguments ----

// Any std::chrono duration or deadline. It is rounded up, and one that has passed is 0.
class Timeout {
 public:
  // For ever.
  constexpr Timeout() noexcept = default;

  template <class Rep, class Period>
  constexpr Timeout(std::chrono::duration<Rep, Period> time) noexcept {
    // As a double, no duration overflows. Beyond 2^63 ns it is for ever.
    double count = std::chrono::duration<double, std::nano>(time).count();
    if (count >= 0x1p63) return;
    nanoseconds_ = count > 0 ? static_cast<uint64_t>(count) : 0;
    if (static_cast<double>(nanoseconds_) < count) ++nanoseconds_;
  }

  template <class Clock, class Duration>
  Timeout(std::chrono::time_point<Clock, Duration> deadline)
      : Timeout(std::chrono::duration<long double>(deadline.time_since_epoch()) -
                Clock::now().time_since_epoch()) {}

  constexpr uint64_t nanoseconds() const noexcept { return nanoseconds_; }

 private:
  uint64_t nanoseconds_ = TRANSOM_FOREVER;
};

inline constexpr Timeout forever;

// The bytes of a std::span, vector, array, string_view or other contiguous range of plain values.
template <class Byte>
class Span {
  using Void = std::conditional_t<std::is_const_v<Byte>, const void, void>;
  template <class Range>
  using Pointer = decltype(std::data(std::declval<Range &>()));

 public:
  constexpr Span() noexcept = default;
  Span(Void *start, size_t size) noexcept : start_(static_cast<Byte *>(start)), size_(size) {}

  template <class Range, class = std::enable_if_t<std::is_convertible_v<Pointer<Range>, Void *>>>
  Span(Range &&range) noexcept
      : Span(std::data(range), std::size(range) * sizeof *std::data(range)) {
    using Element = std::remove_pointer_t<Pointer<Range>>;
    static_assert(std::is_trivially_copyable_v<Element>, "the elements must be plain values");
    static_assert(!std::is_array_v<std::remove_reference_t<Range>> ||
                      !std::is_same_v<Element, const char>,
                  "a string literal ends in a NUL: write \"text\"sv, or give a start and a size");
  }

  Byte *data() const noexcept { return start_; }
  size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  Byte *begin() const noexcept { return start_; }
  Byte *end() const noexcept { return start_ + size_; }
  Byte &operator[](size_t index) const noexcept { return start_[index]; }

  // The bytes as one T, or null if they have another size or are not aligned for it.
  template <class T>
  auto *as() const noexcept {
    static_assert(std::is_trivially_copyable_v<T>, "it must be a plain value");
    using Target = std::conditional_t<std::is_const_v<Byte>, const T, T>;
    bool fits = size_ == sizeof(T) && reinterpret_cast<uintptr_t>(start_) % alignof(T) == 0;
    return fits ? reinterpret_cast<Target *>(start_) : nullptr;
  }

 private:
  Byte *start_ = nullptr;
  size_t size_ = 0;
};

using Bytes = Span<const std::byte>;
using MutableBytes = Span<std::byte>;
using Settings = std::vector<transom_setting>;
using Message = transom_message;
using Event = transom_event;

// Types of their own, so that neither passes for the other or for a tag.
enum class Peer : transom_peer_id {};
enum class Op : transom_op_id {};

// Where a message goes.
struct To : transom_to {
  To(const transom_to &to) : transom_to(to) {}
  To(Peer to) : transom_to{} { peer = static_cast<transom_peer_id>(to); }
  To(Peer to, uint64_t with_tag) : To(to) { flags = TRANSOM_TAGGED, tag = with_tag; }
};

// The messages that a receive takes: by default, untagged ones from any peer.
struct Filter : transom_filter {
  Filter() : transom_filter{} {}
  Filter(Peer from) : Filter() { peer = static_cast<transom_peer_id>(from); }

  // Those with this tag, in all bits but the ignored ones.
  Filter tagged(uint64_t with_tag, uint64_t ignored = 0) const {
    Filter filter = *this;
    filter.flags |= TRANSOM_TAGGED, filter.tag = with_tag, filter.ignore = ignored;
    return filter;
  }
};

namespace detail {

// What a C call gives through its last argument.
template <class T, class Raw = T, class Call>
Result<T> get(Call call) {
  Raw raw{};
  transom_status status = call(&raw);
  if (status < 0) return Error::last(status);
  return T(raw);
}

// C would read such a name only up to there.
inline bool has_nul(const std::string &name) { return name.find('\0') != name.npos; }
inline Error nul_in_name() { return {TRANSOM_BAD_NAME, "the name contains a NUL"}; }

// Whether a range's bytes are known to outlast it.
template <class Range>
inline constexpr bool is_borrowed =
#ifdef __cpp_lib_ranges
    std::ranges::enable_borrowed_range<Range>;
#else
    false;
#endif
template <class Byte>
inline constexpr bool is_borrowed<Span<Byte>> = true;
template <class Char, class Traits>
inline constexpr bool is_borrowed<std::basic_string_view<Char, Traits>> = true;

template <class Range>
using IfTemporary =
    std::enable_if_t<!std::is_reference_v<Range> && !is_borrowed<std::remove_cv_t<Range>>>;

// What an Endpoint shares with its views.
class Handle {
 public:
  explicit Handle(transom_endpoint *raw) : raw_(raw) {}
  ~Handle() {
    if (get()) close();
  }

  transom_endpoint *get() const noexcept { return raw_.load(std::memory_order_relaxed); }

  transom_status close() noexcept {
    transom_status status = transom_close(get());
    if (status != TRANSOM_IN_USE) raw_.store(nullptr, std::memory_order_relaxed);
    return status;
  }

 private:
  // A wake may read it during the close.
  std::atomic<transom_endpoint *> raw_;
};

}  // namespace detail

// ---- Owners. Each can be moved, and not copied. ----

// Memory that peers can map. Wait for the sends from it before it is destroyed.
class Segment : public MutableBytes {
 public:
  static Result<Segment> create(size_t size) {
    return detail::get<Segment, transom_segment>(
        [&](auto *segment) { return transom_segment_new(size, segment); });
  }

  // Takes one over, such as an import.
  explicit Segment(const transom_segment &raw) : MutableBytes(raw.start, raw.len), raw_(raw) {}
  Segment(Segment &&other) noexcept : raw_{} { *this = std::move(other); }
  Segment &operator=(Segment &&other) noexcept {
    std::swap<MutableBytes>(*this, other);
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Segment() {
    if (raw_.id != 0) transom_segment_free(&raw_);
  }

 private:
  transom_segment raw_;
};

// A message in its sender's memory where that can be, and else a copy. In place, it keeps its
// endpoint open, and destroying it is a call on that.
class View : public Bytes {
 public:
  View(View &&other) noexcept { swap(other); }
  View &operator=(View &&other) noexcept {
    View(std::move(other)).swap(*this);
    return *this;
  }
  ~View() { static_cast<void>(release()); }

  Peer peer() const noexcept { return Peer{message_.peer}; }
  uint64_t tag() const noexcept { return message_.tag; }
  bool is_in_place() const noexcept { return endpoint_ != nullptr; }

  // Leaves it empty. It fails if the sender has gone, so that the bytes may have changed.
  Result<> release() {
    static_cast<Bytes &>(*this) = {};
    auto endpoint = std::exchange(endpoint_, nullptr);
    return Result<>(endpoint ? transom_release(endpoint->get(), message_.view) : TRANSOM_OK);
  }

 private:
  friend class Endpoint;
  View() = default;

  // Finds the bytes of a message that the library has left in place.
  Result<> locate() {
    const void *start = nullptr;
    transom_status status = transom_view_raw(endpoint_->get(), message_.view, &start);
    copy_.reset();
    if (status == TRANSOM_UNSUPPORTED) {
      // Device memory takes only aligned words, which no pointer would keep to.
      copy_.reset(new std::byte[message_.len]);
      start = copy_.get();
      status = transom_view_copy(endpoint_->get(), message_.view, 0, copy_.get(), message_.len);
      if (status == TRANSOM_OK) status = release().status();
    }
    static_cast<Bytes &>(*this) = {start, message_.len};
    return Result<>(status);
  }

  void swap(View &other) noexcept {
    std::swap<Bytes>(*this, other);
    std::swap(message_, other.message_);
    endpoint_.swap(other.endpoint_);
    copy_.swap(other.copy_);
  }

  Message message_{};
  std::shared_ptr<detail::Handle> endpoint_;
  std::unique_ptr<std::byte[]> copy_;
};

class Endpoint {
 public:
  static Result<Endpoint> open(const Settings &settings = {}) {
    return detail::get<Endpoint, transom_endpoint *>(
        [&](auto *made) { return transom_open(settings.data(), settings.size(), made); });
  }

  static Result<Endpoint> bind(const std::string &name, const Settings &settings = {}) {
    if (detail::has_nul(name)) return detail::nul_in_name();
    return detail::get<Endpoint, transom_endpoint *>([&](auto *made) {
      return transom_bind(name.c_str(), settings.data(), settings.size(), made);
    });
  }

  // Takes one over.
  explicit Endpoint(transom_endpoint *raw) : raw_(std::make_shared<detail::Handle>(raw)) {}
  Endpoint(Endpoint &&) noexcept = default;
  Endpoint &operator=(Endpoint &&) noexcept = default;

  // For the C calls that have no twin here. It is null once closed.
  transom_endpoint *get() const noexcept { return raw_ ? raw_->get() : nullptr; }

  // What the destructor does, but it tells of a send that was cut off.
  Result<> close() {
    if (raw_.use_count() > 1) return Error(TRANSOM_IN_USE, "a view has not been released");
    return Result<>(raw_ ? raw_->close() : transom_close(nullptr));
  }

  Result<Peer> connect(const std::string &name, Timeout timeout = std::chrono::seconds(10)) {
    if (detail::has_nul(name)) return detail::nul_in_name();
    return detail::get<Peer, transom_peer_id>([&](auto *peer) {
      return transom_connect(get(), name.c_str(), timeout.nanoseconds(), peer);
    });
  }

  Result<Peer> loopback() {
    return detail::get<Peer, transom_peer_id>(
        [&](auto *peer) { return transom_loopback(get(), peer); });
  }

  Result<> disconnect(Peer peer) { return Result<>(transom_disconnect(get(), To(peer).peer)); }

  Result<> send(const To &to, Bytes bytes, Timeout timeout = forever) {
    return Result<>(transom_send(get(), &to, bytes.data(), bytes.size(), timeout.nanoseconds()));
  }

  Result<Message> recv(MutableBytes buffer, Timeout timeout = forever) {
    return recv({}, buffer, timeout);
  }

  Result<Message> recv(const Filter &filter, MutableBytes buffer, Timeout timeout = forever) {
    return detail::get<Message>([&](auto *got) {
      return transom_recv(get(), &filter, buffer.data(), buffer.size(), timeout.nanoseconds(), got);
    });
  }

  // One that cannot be read in place is copied, and is TRANSOM_TRUNCATED above `copy_limit` bytes.
  Result<View> recv_view(Filter filter = {}, Timeout timeout = forever,
                         size_t copy_limit = 64 << 10) {
    View view;
    filter.flags |= TRANSOM_VIEW;
    view.copy_.reset(new std::byte[copy_limit]);
    auto message = recv(filter, {view.copy_.get(), copy_limit}, timeout);
    if (!message) return message.error();
    view.message_ = *message;
    static_cast<Bytes &>(view) = {view.copy_.get(), message->len};
    if (message->flags & TRANSOM_VIEW) {
      view.endpoint_ = raw_;
      if (Result<> found = view.locate(); !found) return found.error();
    }
    return view;
  }

  // The bytes are the library's until the completion has been taken, by `wait` or as an event.
  Result<Op> post_send(const To &to, Bytes bytes) {
    return detail::get<Op, transom_op_id>(
        [&](auto *op) { return transom_post_send(get(), &to, bytes.data(), bytes.size(), op); });
  }

  Result<Op> post_recv(const Filter &filter, MutableBytes buffer) {
    return detail::get<Op, transom_op_id>([&](auto *op) {
      return transom_post_recv(get(), &filter, buffer.data(), buffer.size(), op);
    });
  }

  // A temporary would be gone before the operation. Name it, or give a start and a size.
  template <class Range, class = detail::IfTemporary<Range>>
  void post_send(const To &, Range &&) = delete;
  template <class Range, class = detail::IfTemporary<Range>>
  void post_recv(const Filter &, Range &&) = delete;

  Result<Message> wait(Op op, Timeout timeout = forever) {
    return detail::get<Message>([&](auto *message) {
      return transom_wait(get(), static_cast<transom_op_id>(op), timeout.nanoseconds(), message);
    });
  }

  Result<Event> next_event(Timeout timeout = forever) {
    return detail::get<Event>(
        [&](auto *event) { return transom_next_event(get(), timeout.nanoseconds(), event); });
  }

  // Any thread or signal handler may call it.
  void wake() const noexcept { transom_wake(get()); }

 private:
  std::shared_ptr<detail::Handle> raw_;
};

}  // namespace transom

#endif
