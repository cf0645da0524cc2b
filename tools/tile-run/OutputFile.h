// Output files that appear whole, and together, or not at all.

#ifndef TILE_RUN_OUTPUTFILE_H
#define TILE_RUN_OUTPUTFILE_H

#include "llvm/Support/FileSystem.h"
#include "llvm/Support/raw_ostream.h"

#include <list>

namespace tilerun {

class OutputFiles {
public:
  /// No output may replace one of `inputs`.
  explicit OutputFiles(std::vector<std::string> inputs)
      : inputs(std::move(inputs)) {}
  ~OutputFiles();
  OutputFiles(const OutputFiles &) = delete;
  OutputFiles &operator=(const OutputFiles &) = delete;

  /// A stream to a temporary file beside `path`; `-` is standard output.
  llvm::Expected<llvm::raw_ostream &> open(llvm::StringRef path);
  /// Gives the files their names, if all of them were written.
  llvm::Error commit();

private:
  struct File {
    std::string path;
    std::optional<llvm::sys::fs::TempFile> temporary;
    std::optional<llvm::raw_fd_ostream> stream;
  };

  llvm::Error create(File &file);

  std::vector<std::string> inputs;
  std::list<File> files;
};

} // namespace tilerun

#endif
