// Links one ELF object into this process.
//
// `dlopen` takes only what a linker has made, and LLVM's JIT is too large for
// the runtime. The compiler's objects need little: they are
// position-independent and have no constructors, threads' variables or
// exceptions.

#ifndef TILE_LIB_RUNTIME_IMAGE_H
#define TILE_LIB_RUNTIME_IMAGE_H

#include <map>
#include <memory>
#include <string>

namespace tilert {

class Image {
public:
  /// The object must be for this machine. Throws `Error`.
  explicit Image(std::string_view object);

  /// The address of a symbol that the object exports. Throws `Error`.
  void *find(const std::string &name) const;

private:
  friend class Linker;
  std::shared_ptr<char> memory;
  std::map<std::string, void *> exports;
};

} // namespace tilert

#endif
