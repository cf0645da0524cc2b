#include "Options.h"

#include "Elements.h"
#include "TileDialect/IR/TileTypes.h"

namespace tilerun {

bool Options::isForGPU() const {
  if (target.getNumOccurrences() || !emits())
    return target != Target::CPU;
  return mlir::tile::device::Target::isNamedBy(arch) ||
         (!arch.getNumOccurrences() &&
          llvm::is_contained({Stage::Layouts, Stage::Threads, Stage::PTX},
                             emit.getValue()));
}

llvm::Error Options::check() const {
  if (!isForGPU() && mlir::tile::device::Target::isNamedBy(arch))
    return makeError("--arch " + arch + " is a GPU; add --target cuda");
  if (device.getNumOccurrences() && target != Target::CUDA)
    return makeError("--device needs --target cuda");
  if (emulatorSeed.getNumOccurrences() && target != Target::Emulator)
    return makeError("--emulator-seed needs --target cuda-emulator");
  if (savePTX.getNumOccurrences() && (emits() || !isForGPU()))
    return makeError("--save-ptx needs a run on a GPU or in the emulator; "
                     "otherwise use --emit ptx");
  if (noGradients && !(emits() && emit == Stage::Module))
    return makeError("--no-gradients needs --emit module");
  if (bench && target == Target::Emulator)
    return makeError("the emulator says nothing about time, so it cannot go "
                     "with --bench");
  if (threads.getNumOccurrences() && threads < 1)
    return makeError("--threads must be at least 1");
  if (stages.getNumOccurrences() && (stages < 1 || !isForGPU()))
    return makeError("--stages must be at least 1, and needs a GPU");
  if (graph && (target == Target::CPU || emits()))
    return makeError("--graph needs a run on a GPU or in the emulator");
  if (counters && (target != Target::Emulator || emits()))
    return makeError("--counters needs a run with --target cuda-emulator");
  if (tune &&
      (target != Target::CUDA || emits() || threads != 0 || stages != 0))
    return makeError("--tune needs a run with --target cuda, and chooses "
                     "--threads and --stages itself");
  if (!(rtol >= 0 && atol >= 0))
    return makeError("--rtol and --atol must not be negative");
  if (!emits() && output.getNumOccurrences())
    return makeError("-o needs --emit; to write an array, use --save I=FILE");
  if (emits() &&
      (bench || !saves.empty() || !prints.empty() || !expects.empty()))
    return makeError("--emit stops before the run, so it cannot go with "
                     "--save, --print, --expect or --bench");
  bool showsGradients = !saveGrads.empty() || !printGrads.empty();
  if (emits() && (showsGradients || checkGrad))
    return makeError("--emit stops before the run, so of the options for "
                     "gradients it takes only --cotangent");
  if (showsGradients && cotangents.empty() && !checkGrad)
    return makeError(
        "a gradient needs a --cotangent, such as 2=1 for the sum of "
        "argument 2, or r0=1 for the first result");
  if (!cotangents.empty() && !(showsGradients || checkGrad || bench || emits()))
    return makeError(
        "--cotangent needs --save-grad, --print-grad, --check-grad, "
        "--bench or --emit");
  return llvm::Error::success();
}

std::optional<mlir::tile::GradientRequest>
Options::getGradients(mlir::FunctionOpInterface function) const {
  if (!function || !asksForGradients())
    return std::nullopt;
  // What is not an argument's number is reported later, with the other faults.
  auto addNumbers = [&](const cl::list<std::string> &option, auto &numbers) {
    if (!option.empty() && !numbers)
      numbers.emplace();
    for (llvm::StringRef text : option)
      if (unsigned i = 0; !text.split('=').first.getAsInteger(10, i) &&
                          i < function.getNumArguments())
        numbers->push_back(i);
  };
  mlir::tile::GradientRequest request;
  addNumbers(cotangents, request.seeded);
  addNumbers(saveGrads, request.wanted);
  addNumbers(printGrads, request.wanted);
  if (checkGrad && !request.wanted) {
    request.wanted.emplace();
    for (auto [i, type] : llvm::enumerate(function.getArgumentTypes()))
      if (mlir::tile::isDifferentiable(type))
        request.wanted->push_back(i);
  }
  if (grid.getNumOccurrences())
    request.gridAxes = std::min<int64_t>(llvm::count(grid, ',') + 1, 3);
  return request;
}

} // namespace tilerun
