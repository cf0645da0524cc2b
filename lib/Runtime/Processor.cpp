#include "Processor.h"

#include <elf.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#ifdef __x86_64__
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

namespace tilert {

static bool fits(int64_t value, int bits) {
  return value >> (bits - 1) == 0 || value >> (bits - 1) == -1;
}

template <typename T>
static bool put(std::span<char> place, T value) {
  if (place.size() >= sizeof value)
    std::memcpy(place.data(), &value, sizeof value);
  return place.size() >= sizeof value;
}

static bool putDistance(std::span<char> place, uint64_t target) {
  auto distance =
      static_cast<int64_t>(target - std::bit_cast<uint64_t>(place.data()));
  return fits(distance, 32) && put(place, static_cast<int32_t>(distance));
}

#ifdef __x86_64__

const char *const kMachine = "x86_64";
const char *const kVectorMathLibrary = "libmvec.so.1";

namespace {
enum Register : uint8_t { A, B, C, D };
struct Feature {
  std::string_view name;
  unsigned leaf;
  unsigned subleaf;
  Register where;
  int bit;
};
} // namespace

static constexpr unsigned kExtended = 0x80000001;
static constexpr auto kFeatures = std::to_array<Feature>({
    {"sse3", 1, 0, C, 0},          {"ssse3", 1, 0, C, 9},
    {"fma", 1, 0, C, 12},          {"sse4.1", 1, 0, C, 19},
    {"sse4.2", 1, 0, C, 20},       {"movbe", 1, 0, C, 22},
    {"popcnt", 1, 0, C, 23},       {"f16c", 1, 0, C, 29},
    {"bmi", 7, 0, B, 3},           {"avx2", 7, 0, B, 5},
    {"bmi2", 7, 0, B, 8},          {"avx512dq", 7, 0, B, 17},
    {"avx512ifma", 7, 0, B, 21},   {"avx512cd", 7, 0, B, 28},
    {"avx512bw", 7, 0, B, 30},     {"avx512vl", 7, 0, B, 31},
    {"avx512vbmi", 7, 0, C, 1},    {"avx512vbmi2", 7, 0, C, 6},
    {"gfni", 7, 0, C, 8},          {"avx512vnni", 7, 0, C, 11},
    {"avx512bitalg", 7, 0, C, 12}, {"avx512vpopcntdq", 7, 0, C, 14},
    {"avx512fp16", 7, 0, D, 23},   {"avxvnni", 7, 1, A, 4},
    {"avx512bf16", 7, 1, A, 5},    {"avxifma", 7, 1, A, 23},
    {"avxvnniint8", 7, 1, D, 4},   {"avxneconvert", 7, 1, D, 5},
    {"avxvnniint16", 7, 1, D, 10}, {"egpr", 7, 1, D, 21},
    {"lzcnt", kExtended, 0, C, 5}, {"sse4a", kExtended, 0, C, 6},
    {"xop", kExtended, 0, C, 11},  {"fma4", kExtended, 0, C, 16},
    {"tbm", kExtended, 0, C, 21},
});

/// All zeros if the processor has no such leaf.
static std::array<unsigned, 4> identify(unsigned leaf, unsigned subleaf) {
  std::array<unsigned, 4> r{};
  __get_cpuid_count(leaf, subleaf, &r[A], &r[B], &r[C], &r[D]);
  return r;
}

bool hasFeature(std::string_view name) {
  // These two also need the system to save their registers.
  if (name == "avx")
    return __builtin_cpu_supports("avx");
  if (name == "avx512f")
    return __builtin_cpu_supports("avx512f");
  if (name == "avx10.2")
    return (identify(0x24, 0)[B] & 255) >= 2;
  // Asking is slow under a hypervisor.
  static const auto present = [] {
    std::array<bool, kFeatures.size()> all{};
    std::ranges::transform(kFeatures, all.begin(), [](const Feature &f) {
      return identify(f.leaf, f.subleaf)[f.where] >> f.bit & 1;
    });
    return all;
  }();
  const auto *found = std::ranges::find(kFeatures, name, &Feature::name);
  return found == kFeatures.end() || present[found - kFeatures.begin()];
}

// jmp *2(%rip)
Stub::Stub(void *symbol)
    : jump(0xcccc0000000225ff), address(std::bit_cast<uint64_t>(symbol)) {}

bool applyRelocation(uint32_t type, std::span<char> place, const Stub &symbol,
                     int64_t addend, bool isImport) {
  switch (type) {
  case R_X86_64_64:
    return put(place, symbol.address + addend);
  case R_X86_64_PC32:
  case R_X86_64_PLT32:
    return putDistance(
        place, (isImport ? std::bit_cast<uint64_t>(&symbol) : symbol.address) +
                   addend);
  case R_X86_64_GOTPCREL:
  case R_X86_64_GOTPCRELX:
  case R_X86_64_REX_GOTPCRELX:
  case 43: // The same, in an instruction of APX.
    return putDistance(place,
                       std::bit_cast<uint64_t>(&symbol.address) + addend);
  default:
    return false;
  }
}

#else

const char *const kMachine = "aarch64";
const char *const kVectorMathLibrary = "libsleefgnuabi.so.3";

namespace {
struct Feature {
  std::string_view name;
  unsigned long word;
  int bit;
};
} // namespace

static constexpr auto kFeatures = std::to_array<Feature>({
    {"fullfp16", AT_HWCAP, 10},
    {"rdm", AT_HWCAP, 12},
    {"complxnum", AT_HWCAP, 14},
    {"sha3", AT_HWCAP, 17},
    {"dotprod", AT_HWCAP, 20},
    {"sve", AT_HWCAP, 22},
    {"fp16fml", AT_HWCAP, 23},
    {"sve2", AT_HWCAP2, 1},
    {"fptoint", AT_HWCAP2, 8},
    {"i8mm", AT_HWCAP2, 13},
    {"bf16", AT_HWCAP2, 14},
    {"cssc", AT_HWCAP2, 34},
    {"mops", AT_HWCAP2, 43},
});

bool hasFeature(std::string_view name) {
  const auto *found = std::ranges::find(kFeatures, name, &Feature::name);
  return found == kFeatures.end() || getauxval(found->word) >> found->bit & 1;
}

// ldr x16, .+8; br x16
Stub::Stub(void *symbol)
    : jump(0xd61f020058000050), address(std::bit_cast<uint64_t>(symbol)) {}

bool applyRelocation(uint32_t type, std::span<char> place, const Stub &symbol,
                     int64_t addend, bool isImport) {
  auto here = std::bit_cast<uint64_t>(place.data());
  uint64_t target = symbol.address + addend;
  if (type == R_AARCH64_ADR_GOT_PAGE || type == R_AARCH64_LD64_GOT_LO12_NC)
    target = std::bit_cast<uint64_t>(&symbol.address);
  // The fields are zero in an object.
  auto insert = [&](uint64_t bits) {
    uint32_t instruction = 0;
    std::memcpy(&instruction, place.data(), std::min<size_t>(place.size(), 4));
    return put(place, static_cast<uint32_t>(instruction | bits));
  };
  auto insertLowBits = [&](int scale) {
    return insert((target & 0xfff) >> scale << 10);
  };
  switch (type) {
  case R_AARCH64_ABS64:
    return put(place, target);
  case R_AARCH64_PREL32:
    return putDistance(place, target);
  case R_AARCH64_CALL26:
  case R_AARCH64_JUMP26: {
    int64_t distance =
        (isImport ? std::bit_cast<uint64_t>(&symbol) : target) - here;
    return fits(distance, 28) && insert(distance >> 2 & 0x3ffffff);
  }
  case R_AARCH64_ADR_PREL_PG_HI21:
  case R_AARCH64_ADR_GOT_PAGE: {
    int64_t pages = (target >> 12) - (here >> 12);
    return fits(pages, 21) &&
           insert((pages & 3) << 29 | (pages >> 2 & 0x7ffff) << 5);
  }
  case R_AARCH64_ADD_ABS_LO12_NC:
  case R_AARCH64_LDST8_ABS_LO12_NC:
    return insertLowBits(0);
  case R_AARCH64_LDST16_ABS_LO12_NC:
    return insertLowBits(1);
  case R_AARCH64_LDST32_ABS_LO12_NC:
    return insertLowBits(2);
  case R_AARCH64_LDST64_ABS_LO12_NC:
  case R_AARCH64_LD64_GOT_LO12_NC:
    return insertLowBits(3);
  case R_AARCH64_LDST128_ABS_LO12_NC:
    return insertLowBits(4);
  default:
    return false;
  }
}

#endif

} // namespace tilert
