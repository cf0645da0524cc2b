#include "Cache.h"

#include "TileDialect/Runtime/Error.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"
#include "llvm/Support/CachePruning.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/HashBuilder.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

namespace mlir::tile {

namespace fs = llvm::sys::fs;
using Hasher = llvm::HashBuilder<llvm::BLAKE3, llvm::endianness::little>;

/// Empty if there is none that only this user can change, since modules are run
/// as they are.
static std::string openFolder() {
  SmallString<128> folder;
  if (std::optional<std::string> chosen =
          llvm::sys::Process::GetEnv("TILE_CACHE_DIR"))
    folder = *chosen;
  else if (llvm::sys::path::cache_directory(folder))
    llvm::sys::path::append(folder, "tile");
  fs::file_status status;
  if (folder.empty() ||
      fs::create_directories(folder, /*IgnoreExisting=*/true, fs::owner_all) ||
      fs::status(folder, status) || status.getUser() != geteuid() ||
      status.permissions() & fs::others_write)
    return "";
  return std::string(folder);
}

static std::string describeFile(const Twine &path) {
  fs::file_status status;
  if (fs::status(path, status))
    return "";
  return (Twine(status.getUniqueID().getFile()) + " " +
          Twine(status.getSize()) + " " +
          Twine(status.getLastModificationTime().time_since_epoch().count()))
      .str();
}

/// The files that hold the code of tile, MLIR and LLVM. They are looked at when
/// the library is loaded, since a new build may later take their place.
static const std::string kBuild = [] {
  std::string all;
  for (void *code :
       {reinterpret_cast<void *>(&compile),
        reinterpret_cast<void *>(&registerPassManagerCLOptions),
        reinterpret_cast<void *>(&llvm::parseCachePruningPolicy)}) {
    Dl_info info{};
    link_map *object = nullptr;
    dladdr1(code, &info, reinterpret_cast<void **>(&object), RTLD_DL_LINKMAP);
    all += describeFile(object && *object->l_name ? object->l_name
                                                  : "/proc/self/exe");
  }
  return all;
}();

static void addNumbers(Hasher &hasher,
                       const std::optional<SmallVector<int64_t>> &numbers) {
  hasher.add(numbers.has_value());
  if (numbers)
    hasher.add(ArrayRef(*numbers));
}

static std::string getKey(llvm::MemoryBufferRef source,
                          const CompileOptions &options) {
  Hasher hasher;
  hasher.add(kBuild, source.getBuffer(), source.getBufferIdentifier(),
             options.arch, options.fastMath, options.entry, options.verifyEach,
             options.threads, options.stages, options.addsBackward,
             options.addsAccumulate, options.fuses,
             options.gradients.has_value());
  if (const std::optional<GradientRequest> &request = options.gradients) {
    addNumbers(hasher, request->seeded);
    addNumbers(hasher, request->wanted);
    hasher.add(request->accumulate, request->backward,
               request->gridAxes.value_or(-1), request->name);
  }
  if (device::Target::isNamedBy(options.arch))
    hasher.add(getGPUHostArch(),
               describeFile(device::findLibdevice(options.libdevice)));
  else if (auto target =
               llvm::expectedToOptional(cpu::Target::get(options.arch)))
    hasher.add(target->triple.str(), target->cpu, target->features);
  return llvm::toHex(hasher.getHasher().final<20>(), /*LowerCase=*/true);
}

static void prune(StringRef folder) {
  llvm::CachePruningPolicy policy;
  policy.Interval = std::chrono::seconds(0);
  policy.Expiration = std::chrono::days(30);
  // To LLVM a size of 0 is no limit, and a share of a full disk is a warning.
  policy.MaxSizePercentageOfAvailableSpace = 0;
  policy.MaxSizeFiles = 0;
  if (StringRef(llvm::sys::Process::GetEnv("TILE_CACHE_BYTES").value_or(""))
          .getAsInteger(10, policy.MaxSizeBytes))
    policy.MaxSizeBytes = 256 << 20;
  policy.MaxSizeBytes = std::max<uint64_t>(policy.MaxSizeBytes, 1);
  llvm::pruneCache(folder, policy);
}

/// Empty if there is no cache.
static std::string getPath(llvm::MemoryBufferRef source,
                           const CompileOptions &options) {
  std::string folder = options.usesCache ? openFolder() : "";
  // LLVM prunes the files with this prefix, and so also a killed writer's
  // draft.
  return folder.empty() ? "" : folder + "/llvmcache-" + getKey(source, options);
}

static void write(const std::string &path, const std::string &module) {
  try {
    tilert::writeFile(path, module);
    prune(llvm::sys::path::parent_path(path));
  } catch (const tilert::Error &) { // NOLINT(bugprone-empty-catch)
  }
}

void store(llvm::MemoryBufferRef source, const CompileOptions &options,
           const std::string &module) {
  if (std::string path = getPath(source, options); !path.empty())
    write(path, module);
}

FailureOr<std::string>
findOrBuild(llvm::MemoryBufferRef source, const CompileOptions &options,
            function_ref<FailureOr<std::string>()> build) {
  std::string path = getPath(source, options);
  if (path.empty())
    return build();
  try {
    std::string bytes = tilert::readFile(path);
    tilert::readManifest(bytes);
    utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
    return bytes;
  } catch (const tilert::Error &) { // NOLINT(bugprone-empty-catch): a miss.
  }
  FailureOr<std::string> bytes = build();
  if (succeeded(bytes))
    write(path, *bytes);
  return bytes;
}

} // namespace mlir::tile
