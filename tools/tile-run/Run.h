// One run of an entry point, from its arguments to its outputs.

#ifndef TILE_RUN_RUN_H
#define TILE_RUN_RUN_H

#include "Options.h"
#include "OutputFile.h"
#include "Report.h"
#include "Runner.h"

namespace tilerun {

class Run {
public:
  Run(const Options &options, Runner &runner, OutputFiles &files);

  /// All that can go wrong with the command line does so before the run.
  llvm::Error prepare();
  /// The first part of that, after which the runner can run.
  llvm::Error bindArguments();
  llvm::Error finish(double compileMilliseconds);

private:
  /// The value of one parameter.
  struct Slot {
    /// Brings `data` up to date.
    void collect() const;

    Data data;
    /// In the layout that the parameter asks for.
    Array arranged;
  };
  using Add = llvm::function_ref<llvm::Error(size_t, llvm::StringRef)>;

  llvm::Expected<tilert::Grid> parseGrid() const;
  llvm::Error bind(const tilert::Grid &grid);
  /// Fills the next parameter.
  llvm::Error addSlot(llvm::Expected<Data> data);
  llvm::Error addSlot(llvm::StringRef text);
  llvm::Error loadArguments();
  llvm::Error loadCotangents();
  /// Passes on the index and the file of each `I=FILE` or `I`.
  llvm::Error forEach(const cl::list<std::string> &option, Add add) const;
  llvm::Error addOutputs();
  llvm::Error addExpect(size_t index, llvm::StringRef path);
  llvm::Error checkExpected() const;
  llvm::Error checkGradients();

  const Slot &getArgument(size_t i) const { return slots[firstArgument + i]; }
  const Slot &getGradient(size_t i) const;

  const Options &options;
  const tilert::EntryPoint &entry;
  Runner &runner;
  /// Null unless the options ask for them.
  const tilert::Derivative *gradients = nullptr;
  OutputFiles &files;
  /// An entry point for gradients has the grid before the user's arguments, and
  /// the cotangents and gradients after them.
  size_t firstArgument = 0;
  size_t argumentCount;
  std::vector<Slot> slots;
  /// The arguments before the run, for --check-grad.
  std::vector<Array> originals;
  std::vector<const Slot *> prints;
  std::vector<std::pair<const Slot *, llvm::raw_ostream *>> saves;
  std::vector<std::pair<size_t, Array>> expects;
};

} // namespace tilerun

#endif
