// The C++ headers, which are built both with and without exceptions.
#include <unistd.h>

#include <transom_topics.hpp>

#include <array>
#include <string_view>
#include <thread>
#if __cplusplus > 201703L
#include <span>
#endif

#include "expect.h"

using namespace std::literals;
using transom::Endpoint, transom::Timeout;

#define FAILS(expected, call) GIVES(expected, (call).status())

static_assert(Timeout(3ms).nanoseconds() == 3'000'000);
static_assert(Timeout(1.5s).nanoseconds() == 1'500'000'000);
static_assert(Timeout(-1s).nanoseconds() == 0);
static_assert(Timeout(std::chrono::duration<int, std::pico>(1)).nanoseconds() == 1);
static_assert(Timeout(std::chrono::hours::max()).nanoseconds() == TRANSOM_FOREVER);
static_assert(!std::is_convertible_v<int, Timeout>);
static_assert(!std::is_convertible_v<const std::vector<int> &, transom::MutableBytes>);
static_assert(!std::is_copy_constructible_v<Endpoint>);
static_assert(!std::is_copy_constructible_v<transom::View>);
static_assert(!std::is_copy_constructible_v<transom::Segment>);
static_assert(!std::is_copy_constructible_v<transom::Sample>);
static_assert(!std::is_copy_assignable_v<transom::Sample>);
static_assert(!std::is_copy_constructible_v<transom::Publisher>);

template <class Range, class = void>
constexpr bool can_send = false;
template <class Range>
constexpr bool can_send<Range, std::void_t<decltype(std::declval<Endpoint>().post_send(
                                   transom::Peer{}, std::declval<Range>()))>> = true;
template <class Range, class = void>
constexpr bool can_recv = false;
template <class Range>
constexpr bool can_recv<Range, std::void_t<decltype(std::declval<Endpoint>().post_recv(
                                   {}, std::declval<Range>()))>> = true;

template <class... Owner>
constexpr bool only_lvalues_are_posted =
    ((can_send<Owner &> && can_send<const Owner &> && can_recv<Owner &> && !can_send<Owner> &&
      !can_send<const Owner> && !can_recv<Owner>) && ...);

static_assert(only_lvalues_are_posted<std::vector<int>, std::string, std::array<char, 8>>);
static_assert(only_lvalues_are_posted<transom::Segment>);
static_assert(!can_send<transom::Sample> && !can_send<transom::View>);
static_assert(can_send<std::string_view> && can_send<const transom::Bytes>);
static_assert(can_send<transom::MutableBytes> && can_recv<transom::MutableBytes>);
#if __cplusplus > 201703L
static_assert(can_send<std::span<const int>> && can_recv<std::span<int, 3>>);
#endif

static void spans_tags_and_times() {
  auto endpoint = *Endpoint::open();
  auto itself = *endpoint.loopback();
  std::vector<int> numbers{1, 2, 3};
  std::array<int, 3> copy{};
  char text[8];
  endpoint.send({itself, 0x1207}, numbers).value();
  endpoint.send(itself, "hello"sv).value();
  HOLDS(endpoint.recv(text)->len == 5 && text[4] == 'o');
  auto message = *endpoint.recv(transom::Filter(itself).tagged(0x1200, 0xff), copy, 60s);
  HOLDS(message.tag == 0x1207 && message.len == sizeof copy && copy[2] == 3);
#if __cplusplus > 201703L
  endpoint.send(itself, std::span(numbers).first(1)).value();
  HOLDS(endpoint.recv(std::span(copy).last(1)) && copy[2] == 1);
#endif

  FAILS(TRANSOM_TIMED_OUT, endpoint.recv(text, 1ms));
  auto deadline = std::chrono::steady_clock::now() + 2ms;
  FAILS(TRANSOM_TIMED_OUT, endpoint.recv(text, deadline));
  HOLDS(std::chrono::steady_clock::now() >= deadline);
  HOLDS(Timeout(std::chrono::system_clock::time_point::min()).nanoseconds() == 0);

  std::thread waker([&] { endpoint.wake(); });
  FAILS(TRANSOM_TIMED_OUT, endpoint.recv(text));
  waker.join();
  endpoint.close().value();
  HOLDS(endpoint.get() == nullptr);
  FAILS(TRANSOM_UNKNOWN_ENDPOINT, endpoint.loopback());
}

static void errors_keep_their_text() {
  auto failed = Endpoint::bind("no:colon");
  FAILS(TRANSOM_BAD_SETTING, Endpoint::open({{TRANSOM_MAX_PEERS, 0}}));
  HOLDS(!failed && failed.status() == TRANSOM_BAD_NAME);
  HOLDS(strstr(failed.error().what(), "no:colon"));
  FAILS(TRANSOM_BAD_NAME, Endpoint::bind("cut\0short"s));
#ifdef __cpp_exceptions
  try {
    failed.value();
    HOLDS(false);
  } catch (const transom::Exception &error) {
    HOLDS(error.status() == TRANSOM_BAD_NAME && strstr(error.what(), "no:colon"));
  }
#endif
}

static void a_view_holds_its_send_and_its_endpoint() {
  auto frame = *transom::Segment::create(1 << 20);
  auto endpoint = std::make_optional(*Endpoint::open({{TRANSOM_LINGER, 0}}));
  auto itself = *endpoint->loopback();
  auto send = *endpoint->post_send(itself, frame);
  auto view = *endpoint->recv_view();
  frame[5] = std::byte{42};
  HOLDS(view.is_in_place() && view.size() == frame.size() && view[5] == std::byte{42});
  HOLDS(view.peer() == itself && view.as<int>() == nullptr);
  FAILS(TRANSOM_PENDING, endpoint->wait(send, 1ms));
  FAILS(TRANSOM_IN_USE, endpoint->close());

  int number = 7;
  endpoint->send(itself, {&number, sizeof number}).value();
  view = *endpoint->recv_view(itself);
  HOLDS(!view.is_in_place() && *view.as<int>() == 7);
  endpoint->wait(send, 60s).value();

  endpoint->post_send(itself, frame).value();
  view = *endpoint->recv_view();
  transom_endpoint *raw = endpoint->get();
  endpoint.reset();
  HOLDS(view[5] == std::byte{42});
  view.release().value();
  HOLDS(view.empty() && transom_fd(raw) == TRANSOM_UNKNOWN_ENDPOINT);
}

static void a_loan_in_device_memory_is_copied() {
  char file[] = "/tmp/transom-window-XXXXXX";
  int fd = mkstemp(file);
  HOLDS(ftruncate(fd, 1 << 16) == 0 && close(fd) == 0);
  auto receiver = *Endpoint::bind("window:"s + file + ",memory=device,half=first");
  std::thread sending([&] {
    auto sender = *Endpoint::open({{TRANSOM_LINGER, 0}});
    transom::To to = *sender.connect("window:"s + file + ",half=second", 60s);
    transom_loan loan;
    transom_op_id op;
    OK(transom_lend(sender.get(), to.peer, 5, &loan));
    OK(transom_fill(sender.get(), loan, "words", 5));
    OK(transom_post_loan(sender.get(), &to, loan, &op));
    sender.wait(transom::Op{op}, 60s).value();
  });
  auto view = *receiver.recv_view({}, 60s, 0);
  HOLDS(!view.is_in_place() && view.size() == 5 && memcmp(view.data(), "words", 5) == 0);
  receiver.close().value();
  sending.join();
  HOLDS(unlink(file) == 0);
}

static const std::string name = "wrapper-" + std::to_string(getpid());

static void samples_and_loans() {
  auto subscriber = std::make_optional(*transom::Subscriber::open(name, {{TRANSOM_DEPTH, 1}}));
  auto publisher = *transom::Publisher::open(name);
  auto other = transom::Subscriber::open(name, {}, transom::Type::of<int>("Count"));
  HOLDS(other.status() == TRANSOM_MISMATCH && strstr(other.error().what(), "Count"));
  FAILS(TRANSOM_TIMED_OUT, subscriber->recv(1ms));

  auto stale = *publisher.loan(8), loan = *publisher.loan(1 << 20);
  FAILS(TRANSOM_UNKNOWN_LOAN, stale.publish());
  loan[4999] = std::byte{42};
  loan.publish(5000).value();
  HOLDS(loan.empty() && !loan.publish());
  auto sample = *subscriber->recv();
  for (int i = 0; i < 100; i++) publisher.publish(std::vector<char>(5000)).value();
  std::vector<transom::Sample> kept;
  kept.push_back(std::move(sample));
  sample = *subscriber->recv();
  subscriber.reset();
  HOLDS(kept[0].size() == 5000 && kept[0][4999] == std::byte{42} && sample.dropped() == 99);

  transom_sample_id id = kept[0].get();
  kept[0] = std::move(sample);
  HOLDS(sample.empty() && kept[0].sequence() == 100 && transom_sample_release(id) < 0);
}

static void calls() {
  auto client = *transom::Client::open(name);
  FAILS(TRANSOM_ABSENT, client.call("early"sv, 1ms));
  auto server = *transom::Server::open(name);
  std::thread serving([&] {
    auto request = *server.recv();
    std::string last_error = transom_last_error();
    request.reply(request).value();
    HOLDS(last_error == transom_last_error());
    HOLDS(request.empty() && !request.reply("again"sv));
    server.recv().value();
  });
  HOLDS(*client.call(std::array{7})->as<int>() == 7);
  FAILS(TRANSOM_ABORTED, client.call("dropped"sv));
  serving.join();
}

int main() {
  samples_and_loans();
  calls();
  a_loan_in_device_memory_is_copied();
  spans_tags_and_times();
  errors_keep_their_text();
  a_view_holds_its_send_and_its_endpoint();
}
