#include "TileDialect/Runtime/ModuleFile.h"

#include "TileDialect/Runtime/Error.h"

#include <unistd.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <random>
#include <utility>

namespace tilert {

static_assert(std::endian::native == std::endian::little);

namespace {
struct Footer {
  uint64_t manifestBytes;
  uint64_t hash;
  uint64_t version;
  std::array<char, 8> magic;
};
constexpr std::array<char, 8> kMagic{'T', 'I', 'L', 'E', '-', 'M', 'O', 'D'};

[[noreturn]] void refuseDamaged() {
  throw Error(TileInvalidModule, "the module is damaged");
}

// A number takes 8 bytes. A string, a list or an option is its length and then
// its items. `transfer` serves both directions, so they cannot disagree.

struct Writer {
  void transferNumber(int64_t &number) {
    bytes.append(reinterpret_cast<char *>(&number), sizeof number);
  }
  void transferText(std::string &text) { bytes += text; }
  void checkLength(int64_t) {}

  std::string &bytes;
};

struct Reader {
  void transferNumber(int64_t &number) {
    std::memcpy(&number, take(sizeof number).data(), sizeof number);
  }
  void transferText(std::string &text) { text = take(std::ssize(text)); }
  void checkLength(int64_t length) const {
    if (length < 0 || length > std::ssize(bytes))
      refuseDamaged();
  }
  std::string_view take(int64_t count) {
    checkLength(count);
    return std::exchange(bytes, bytes.substr(count)).substr(0, count);
  }

  std::string_view bytes;
};

auto getFields(Parameter &p) {
  return std::tie(p.spelling, p.type, p.isArray, p.shape, p.strides, p.reads,
                  p.writes);
}
auto getFields(Derivative &d) {
  return std::tie(d.primal, d.gridAxes, d.seeded, d.wanted);
}
auto getFields(EntryPoint &e) {
  return std::tie(e.name, e.isKernel, e.parameters, e.results, e.derivative);
}
auto getFields(Manifest::Refusal &r) { return std::tie(r.name, r.reason); }
auto getFields(Manifest &m) {
  return std::tie(m.machine, m.cpu, m.features, m.gpu, m.entries, m.refusals);
}

template <typename T>
void transfer(auto &stream, T &value) {
  if constexpr (std::is_scalar_v<T>) {
    auto number = static_cast<int64_t>(value);
    stream.transferNumber(number);
    if (std::is_enum_v<T> && static_cast<uint64_t>(number) >
                                 static_cast<uint64_t>(ElementType::ComplexF64))
      refuseDamaged();
    value = static_cast<T>(number);
  } else if constexpr (requires { value.has_value(); }) {
    bool isSet = value.has_value();
    transfer(stream, isSet);
    if (isSet)
      transfer(stream, value ? *value : value.emplace());
  } else if constexpr (requires { value.size(); }) {
    int64_t length = std::ssize(value);
    transfer(stream, length);
    stream.checkLength(length);
    value.resize(length);
    if constexpr (std::is_same_v<T, std::string>)
      stream.transferText(value);
    else
      for (auto &item : value)
        transfer(stream, item);
  } else {
    std::apply([&](auto &...fields) { (transfer(stream, fields), ...); },
               getFields(value));
  }
}
} // namespace

/// `bytes` ends in the footer.
static uint64_t getHash(std::string_view bytes) {
  bytes.remove_suffix(sizeof(Footer) - offsetof(Footer, hash));
  uint64_t hash = 0xcbf29ce484222325;
  for (unsigned char byte : bytes)
    hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

std::string packModule(std::string object, const Manifest &manifest) {
  size_t objectBytes = object.size();
  Manifest copy = manifest;
  Writer writer{object};
  transfer(writer, copy);
  Footer footer{object.size() - objectBytes, 0, kModuleVersion, kMagic};
  object.append(reinterpret_cast<char *>(&footer), sizeof footer);
  footer.hash = getHash(object);
  std::memcpy(&object[object.size() - sizeof footer], &footer, sizeof footer);
  return object;
}

bool looksLikeModule(std::string_view bytes) {
  return bytes.size() >= sizeof(Footer) &&
         bytes.ends_with({kMagic.data(), kMagic.size()});
}

Manifest readManifest(std::string_view bytes) {
  if (!looksLikeModule(bytes))
    throw Error(TileInvalidModule,
                "this is not a tile module, or its end is damaged or missing");
  Footer footer{};
  size_t end = bytes.size() - sizeof footer;
  std::memcpy(&footer, &bytes[end], sizeof footer);
  if (footer.version != kModuleVersion)
    throw Error(TileInvalidModule, "the module has format version " +
                                       std::to_string(footer.version) +
                                       ", but this runtime reads version " +
                                       std::to_string(kModuleVersion));
  if (footer.hash != getHash(bytes) || footer.manifestBytes > end)
    refuseDamaged();
  Reader reader{bytes.substr(end - footer.manifestBytes, footer.manifestBytes)};
  Manifest manifest;
  transfer(reader, manifest);
  for (const EntryPoint &entry : manifest.entries)
    for (const Parameter &parameter : entry.parameters)
      if (parameter.strides &&
          parameter.strides->size() != parameter.shape.size())
        refuseDamaged();
  return manifest;
}

using File = std::unique_ptr<FILE, int (*)(FILE *)>;

[[noreturn]] static void refuseFile(const char *verb, const std::string &path,
                                    int error) {
  throw Error(TileFileError, std::string("cannot ") + verb + " " + path + ": " +
                                 std::generic_category().message(error));
}

void writeFile(const std::string &path, std::string_view bytes) {
  namespace fs = std::filesystem;
  std::error_code error;
  // Through a symbolic link, and never over a device or a pipe.
  std::string target = fs::weakly_canonical(path, error);
  fs::file_status old = fs::status(target, error);
  bool replaces = !fs::exists(old) || fs::is_regular_file(old);
  std::string draft =
      replaces ? target + "." + std::to_string(std::random_device()()) : target;
  File file(std::fopen(draft.c_str(), replaces ? "wbxe" : "wbe"), std::fclose);
  if (!file)
    refuseFile("write", path, errno);
  if (fs::is_regular_file(old))
    fs::permissions(draft, old.permissions(), error);
  if (std::fwrite(bytes.data(), 1, bytes.size(), file.get()) == bytes.size() &&
      std::fclose(file.release()) == 0 &&
      (!replaces || std::rename(draft.c_str(), target.c_str()) == 0))
    return;
  int cause = errno;
  if (replaces)
    unlink(draft.c_str());
  refuseFile("write", path, cause);
}

std::string readFile(const std::string &path) {
  File file(std::fopen(path.c_str(), "rbe"), std::fclose);
  std::string bytes;
  std::vector<char> buffer(1 << 16);
  while (file && !std::feof(file.get()) && !std::ferror(file.get()))
    bytes.append(buffer.data(),
                 std::fread(buffer.data(), 1, buffer.size(), file.get()));
  if (!file || std::ferror(file.get()))
    refuseFile("read", path, errno);
  return bytes;
}

} // namespace tilert
