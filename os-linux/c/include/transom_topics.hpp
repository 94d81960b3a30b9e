// Transom's topics and calls for C++17: owners for what transom_topics.h hands out.
// docs/cpp.md is the guide.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef TRANSOM_TOPICS_HPP
#define TRANSOM_TOPICS_HPP

#include <transom_topics.h>

#include <transom.hpp>

namespace transom {

// Two sides match if name and size are equal. By default: bytes of any length, or no header.
struct Type : transom_type {
  Type() : transom_type{} {}
  Type(const char *its_name, size_t its_size) : transom_type{its_name, its_size} {}

  template <class T>
  static Type of(const char *its_name) {
    static_assert(std::is_trivially_copyable_v<T>, "it must be a plain value");
    static_assert(alignof(T) <= 16, "a sample is aligned to 16 bytes at most");
    return {its_name, sizeof(T)};
  }
};

// A sample or a reply, in place. It outlasts its subscriber or client. Any thread may destroy it.
class Sample : public Bytes {
 public:
  // Takes one over.
  explicit Sample(const transom_sample &raw) : Bytes(raw.payload, raw.len), raw_(raw) {}
  Sample(Sample &&other) noexcept : Sample(other.raw_) { other.forget(); }
  Sample &operator=(Sample other) noexcept {
    std::swap<Bytes>(*this, other);
    std::swap(raw_, other.raw_);
    return *this;
  }
  ~Sample() { release(); }

  Bytes header() const noexcept { return {raw_.header, raw_.header_len}; }
  uint64_t sequence() const noexcept { return raw_.sequence; }
  uint64_t dropped() const noexcept { return raw_.dropped; }
  transom_sample_id get() const noexcept { return raw_.id; }

  // Leaves it empty.
  void release() noexcept {
    if (raw_.id != 0) transom_sample_release(raw_.id);
    forget();
  }

 protected:
  void forget() noexcept { static_cast<Bytes &>(*this) = {}, raw_ = {}; }

 private:
  transom_sample raw_;
};

// Destroying it unanswered fails its call with TRANSOM_ABORTED.
class Request : public Sample {
 public:
  using Sample::Sample;

  // Answers with a copy, and leaves the request empty.
  Result<> reply(Bytes bytes) {
    Result<> result(transom_request_reply(get(), bytes.data(), bytes.size()));
    result ? forget() : release();
    return result;
  }
};

namespace detail {

struct Shared {
  transom_member id;
  // How many loans there have been, of which only the last is good.
  uint64_t loans = 0;

  explicit Shared(transom_member member) : id(member) {}
  Shared(const Shared &) = delete;
  ~Shared() { transom_member_close(id); }
};

// What publishers, subscribers, clients and servers have in common.
template <class Self, auto open_raw>
class Member {
 public:
  // The types are those of the payload and the header, or of the request and the reply.
  static Result<Self> open(const std::string &name, const Settings &settings = {}, Type first = {},
                           Type second = {}) {
    if (has_nul(name)) return nul_in_name();
    return detail::get<Self, transom_member>([&](auto *made) {
      return open_raw(name.c_str(), first.name ? &first : nullptr, second.name ? &second : nullptr,
                      settings.data(), settings.size(), made);
    });
  }

  // Takes one over.
  explicit Member(transom_member raw) : shared_(std::make_shared<Shared>(raw)) {}
  Member(Member &&) noexcept = default;
  Member &operator=(Member &&) noexcept = default;

  // For the C calls that have no twin here.
  transom_member get() const noexcept { return shared_ ? shared_->id : 0; }

 protected:
  std::shared_ptr<Shared> shared_;
};

}  // namespace detail

// A sample that is being written in place. It keeps its publisher open, and lasts until that one's
// next loan or publication.
class Loan : public MutableBytes {
 public:
  Loan(Loan &&) noexcept = default;
  Loan &operator=(Loan &&) noexcept = default;

  MutableBytes header() const noexcept { return header_; }

  // Publishes it, or its first `len` bytes, and leaves it empty. This never waits.
  Result<> publish() { return publish(size()); }
  Result<> publish(size_t len) {
    if (!publisher_ || publisher_->loans != number_) return Error(TRANSOM_UNKNOWN_LOAN, "");
    Result<> result(transom_publisher_publish_loan(publisher_->id, len));
    if (result) *this = Loan({}, nullptr, 0);
    return result;
  }

 private:
  friend class Publisher;
  Loan(const transom_sample_loan &raw, std::shared_ptr<detail::Shared> publisher, uint64_t number)
      : MutableBytes(raw.payload, raw.len),
        header_(raw.header, raw.header_len),
        publisher_(std::move(publisher)),
        number_(number) {}

  MutableBytes header_;
  std::shared_ptr<detail::Shared> publisher_;
  uint64_t number_;
};

// Both calls wait only for lossless subscribers.
class Publisher : public detail::Member<Publisher, transom_publisher_open> {
 public:
  using Member::Member;

  // Publishes a copy.
  Result<> publish(Bytes bytes, Timeout timeout = forever) {
    return Result<>(
        transom_publisher_publish(get(), bytes.data(), bytes.size(), timeout.nanoseconds()));
  }

  Result<Loan> loan(size_t size, Timeout timeout = forever) {
    transom_sample_loan raw{};
    Result<> lent(transom_publisher_loan(get(), size, timeout.nanoseconds(), &raw));
    if (!lent) return lent.error();
    return Loan(raw, shared_, ++shared_->loans);
  }
};

class Subscriber : public detail::Member<Subscriber, transom_subscriber_open> {
 public:
  using Member::Member;

  Result<Sample> recv(Timeout timeout = forever) {
    return detail::get<Sample, transom_sample>(
        [&](auto *got) { return transom_subscriber_recv(get(), timeout.nanoseconds(), got); });
  }
};

class Client : public detail::Member<Client, transom_client_open> {
 public:
  using Member::Member;

  // The timeout covers the wait for a server too.
  Result<Sample> call(Bytes request, Timeout timeout = forever) {
    return detail::get<Sample, transom_sample>([&](auto *got) {
      return transom_client_call(get(), request.data(), request.size(), timeout.nanoseconds(), got);
    });
  }
};

class Server : public detail::Member<Server, transom_server_open> {
 public:
  using Member::Member;

  Result<Request> recv(Timeout timeout = forever) {
    return detail::get<Request, transom_sample>(
        [&](auto *request) { return transom_server_recv(get(), timeout.nanoseconds(), request); });
  }
};

}  // namespace transom

#endif
