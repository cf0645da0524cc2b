// The system call vprintf, for the conversions %lld and %g.

#include "Access.h"

#include <cstdio>
#include <utility>

namespace tileemu {

template <typename T>
static T load(Warp &warp, uint64_t address) {
  T value{};
  Request(warp, sizeof value)
      .read(address, reinterpret_cast<std::byte *>(&value));
  return value;
}

static void print(Warp &warp, uint64_t text, uint64_t numbers) {
  std::string format;
  while (char next = load<char>(warp, text++))
    format += next;
  auto takeNumber = [&] { return std::exchange(numbers, numbers + 8); };
  std::string line;
  for (std::string_view rest = format; !rest.empty();) {
    size_t length = 1;
    if (rest[0] != '%' || rest.starts_with("%%")) {
      line += rest[0];
      length += rest[0] == '%';
    } else if (rest.starts_with("%lld")) {
      line += std::to_string(load<int64_t>(warp, takeNumber()));
      length = 4;
    } else {
      int precision = 0;
      int end = 0;
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion,cert-err34-c)
      if (std::sscanf(std::string(rest).c_str(), "%%.%2dg%n", &precision,
                      &end) != 1 ||
          end == 0)
        fail("vprintf does not support the format '", format, "'");
      std::array<char, 128> digits{};
      std::snprintf(digits.data(), digits.size(), "%.*g", precision,
                    load<double>(warp, takeNumber()));
      line += digits.data();
      length = end;
    }
    rest.remove_prefix(length);
  }
  std::fputs(line.c_str(), stdout);
  std::fflush(stdout);
}

void decodePrint(Decoder &d) {
  Address text(d, Window::Parameters);
  Address numbers(d, Window::Parameters);
  d.instruction.run = [=](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](int) {
      print(warp, load<uint64_t>(warp, text.get(warp)),
            load<uint64_t>(warp, numbers.get(warp)));
    });
  };
}

} // namespace tileemu
