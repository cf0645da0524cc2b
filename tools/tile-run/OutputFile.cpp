#include "OutputFile.h"

#include "Elements.h"

#include <filesystem>

namespace tilerun {

namespace fs = llvm::sys::fs;

OutputFiles::~OutputFiles() {
  for (File &file : files) {
    if (file.stream) {
      file.stream->flush();
      file.stream->clear_error();
    }
    if (file.temporary)
      llvm::consumeError(file.temporary->discard());
  }
}

llvm::Error OutputFiles::create(File &file) {
  // Renaming over a device or a pipe would replace it.
  fs::file_status status;
  bool exists = !fs::status(file.path, status);
  std::error_code error;
  if (file.path == "-" || (exists && !fs::is_regular_file(status))) {
    file.stream.emplace(file.path, error);
    return llvm::errorCodeToError(error);
  }

  // Through a symbolic link, not over it.
  file.path = std::filesystem::weakly_canonical(
      std::filesystem::absolute(file.path, error), error);
  if (error)
    return llvm::errorCodeToError(error);
  for (const std::string &input : inputs)
    if (fs::equivalent(input, file.path))
      return makeError("it is an input, and inputs are never changed");
  if (llvm::count_if(files, [&](File &f) { return f.path == file.path; }) > 1)
    return makeError("it is named as an output twice");
  auto temporary = fs::TempFile::create(std::filesystem::path(file.path)
                                            .replace_filename(".tile-%%%%%%%%")
                                            .string());
  if (!temporary)
    return temporary.takeError();
  file.temporary = std::move(*temporary);
  file.stream.emplace(file.temporary->FD, /*shouldClose=*/false);
  if (exists)
    error = fs::setPermissions(file.temporary->FD, status.permissions());
  return llvm::errorCodeToError(error);
}

llvm::Expected<llvm::raw_ostream &> OutputFiles::open(llvm::StringRef path) {
  File &file = files.emplace_back();
  file.path = path;
  if (llvm::Error error = create(file))
    return addContext("cannot write " + path, std::move(error));
  return *file.stream;
}

llvm::Error OutputFiles::commit() {
  for (File &file : files) {
    file.stream->flush();
    if (std::error_code error = file.stream->error())
      return makeError("cannot write " + file.path + ": " + error.message());
  }
  for (File &file : files)
    if (auto temporary = std::exchange(file.temporary, std::nullopt))
      if (llvm::Error error = temporary->keep(file.path))
        return addContext("cannot write " + file.path, std::move(error));
  return llvm::Error::success();
}

} // namespace tilerun
