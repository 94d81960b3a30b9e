// `publisher TOPIC COUNT` writes frames in place, and prints where each lies and the sum of its bytes.
#include <cstring>
#include <iostream>
#include <transom_topics.hpp>

struct Frame {
  uint64_t number;
};

int main(int argc, char **argv) {
  if (argc != 3) return 2;
  auto publisher = *transom::Publisher::open(argv[1], {}, {}, transom::Type::of<Frame>("Frame"));
  for (int number = 0; number < std::stoi(argv[2]); number++) {
    auto frame = *publisher.loan(1920 * 1080 * 3);
    frame.header().as<Frame>()->number = number;
    std::memset(frame.data(), number + 1, frame.size());
    std::cout << reinterpret_cast<uintptr_t>(frame.data()) << ' ' << frame.size() * (number + 1)
              << std::endl;
    frame.publish().value();
  }
  // The test looks at this process's mappings.
  std::cin.get();
}
