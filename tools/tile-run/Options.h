// The command line of tile-run.

#ifndef TILE_RUN_OPTIONS_H
#define TILE_RUN_OPTIONS_H

#include "GuardPages.h"
#include "TileDialect/Compiler/Compiler.h"
#include "llvm/Support/CommandLine.h"

namespace tilerun {

namespace cl = llvm::cl;

struct Options {
  using Stage = mlir::tile::Stage;
  enum class Target : uint8_t { CPU, CUDA, Emulator };

  template <typename T>
  struct Repeated : cl::list<T> {
    Repeated(llvm::StringRef name, llvm::StringRef value, llvm::StringRef help,
             cl::cat category)
        : cl::list<T>(name, cl::value_desc(value), cl::desc(help), category) {}
  };

  cl::OptionCategory category{"tile-run options"};
  cl::cat ours{category};
  cl::opt<std::string> file{cl::Positional, cl::Required,
                            cl::desc("<program or module>"), ours};
  cl::opt<std::string> entry{"entry", cl::value_desc("NAME"), cl::init("main"),
                             cl::desc("The function to run (default: main)"),
                             ours};
  cl::opt<std::string> grid{"grid", cl::value_desc("X,Y,Z"),
                            cl::desc("The grid, if the entry is a kernel"),
                            ours};
  Repeated<std::string> arguments{
      "arg", "VALUE",
      "One for each parameter: a .npy file, SHAPExTYPE=NUMBER, "
      "SHAPExTYPE=random, or a number",
      ours};
  Repeated<std::string> saves{"save", "I=FILE",
                              "Write argument I after the run", ours};
  Repeated<std::string> prints{"print", "I", "Show argument I after the run",
                               ours};
  Repeated<std::string> expects{"expect", "I=FILE",
                                "Check argument I after the run", ours};
  Repeated<std::string> cotangents{
      "cotangent", "I=VALUE",
      "Seed argument I, or result rI: a .npy file, a number, or random", ours};
  Repeated<std::string> saveGrads{"save-grad", "I=FILE",
                                  "Write the gradient of argument I", ours};
  Repeated<std::string> printGrads{"print-grad", "I",
                                   "Show the gradient of argument I", ours};
  cl::opt<bool> checkGrad{
      "check-grad", cl::desc("Compare the gradients with finite differences"),
      ours};
  cl::opt<double> rtol{
      "rtol", cl::desc("Relative tolerance of --expect and --check-grad"),
      ours};
  cl::opt<double> atol{"atol", cl::desc("Absolute tolerance of --expect"),
                       ours};
  cl::opt<Target> target{
      "target", cl::desc("Where to run"), cl::init(Target::CPU),
      cl::values(clEnumValN(Target::CPU, "cpu", "This machine (default)"),
                 clEnumValN(Target::CUDA, "cuda", "An NVIDIA GPU"),
                 clEnumValN(Target::Emulator, "cuda-emulator",
                            "A GPU's code, interpreted on the CPU")),
      ours};
  cl::opt<std::string> arch{
      "arch", cl::value_desc("NAME"), cl::init("native"),
      cl::desc("The processor: native, x86-64-v3, aarch64, sm_80, sm_90, ..."),
      ours};
  cl::opt<int> device{"device", cl::value_desc("N"),
                      cl::desc("Which GPU, counted from 0"), ours};
  cl::opt<unsigned> emulatorSeed{
      "emulator-seed", cl::value_desc("N"),
      cl::desc("Varies the order of blocks, warps and copies"), ours};
  cl::opt<int> threads{
      "threads", cl::value_desc("N"),
      cl::desc("The most threads to use (default: all cores); on a GPU, the "
               "hint for the threads of a block"),
      ours};
  cl::opt<int> stages{"stages", cl::value_desc("N"),
                      cl::desc("On a GPU, the most trips of a loop whose loads "
                               "are under way at once"),
                      ours};
  cl::opt<bool> fastMath{"fast-math",
                         cl::desc("Allow reassociation and reciprocals"), ours};
  cl::opt<Stage> emit{
      "emit", cl::desc("Stop and write a stage"), cl::init(Stage::Module),
      cl::values(
          clEnumValN(Stage::Tile, "tile", "Guarded and fused tile IR"),
          clEnumValN(Stage::Loops, "loops", "Kernels as block loops"),
          clEnumValN(Stage::Vector, "vector", "Native vectors"),
          clEnumValN(Stage::Layouts, "layouts", "Tiles placed on a GPU"),
          clEnumValN(Stage::Threads, "threads", "One GPU thread's code"),
          clEnumValN(Stage::LLVMDialect, "llvm-dialect", "LLVM dialect"),
          clEnumValN(Stage::LLVM, "llvm", "Optimised LLVM IR"),
          clEnumValN(Stage::PTX, "ptx", "A GPU's code"),
          clEnumValN(Stage::Assembly, "asm", "Assembly"),
          clEnumValN(Stage::Module, "module", "A module to load or link")),
      ours};
  cl::opt<std::string> output{"o", cl::value_desc("FILE"), cl::init("-"),
                              cl::desc("Where --emit writes"), ours};
  cl::opt<std::string> savePTX{"save-ptx", cl::value_desc("FILE"),
                               cl::desc("Also write the GPU's code that runs"),
                               ours};
  cl::opt<bool> noGradients{
      "no-gradients", cl::desc("Leave the gradients out of --emit module"),
      ours};
  cl::opt<Guard> guardPages{
      "guard-pages", cl::init(Guard::None),
      cl::desc("Put each array between pages that fault"),
      cl::values(clEnumValN(Guard::Start, "start", "Its start meets one"),
                 clEnumValN(Guard::End, "end", "Its end meets one")),
      ours};
  cl::opt<bool> noFusion{"no-fusion", cl::desc("Do not merge maps"), ours};
  cl::opt<bool> noCache{"no-cache", cl::desc("Do not use the disk cache"),
                        ours};
  cl::opt<bool> bench{"bench", cl::desc("Time the run and print JSON"), ours};
  cl::opt<bool> tune{"tune",
                     cl::desc("Try thread counts and stages on the GPU, and "
                              "keep the fastest in the cache"),
                     ours};
  cl::opt<bool> graph{
      "graph", cl::desc("Record the run as a CUDA graph, and replay that"),
      ours};
  cl::opt<bool> counters{
      "counters",
      cl::desc("Print what the emulator counts in the run, as JSON"), ours};
  cl::opt<bool> verifyEach{"verify-each",
                           cl::desc("Verify the IR after each pass"), ours};

  bool asksForGradients() const { return !cotangents.empty() || checkGrad; }
  bool emits() const { return emit.getNumOccurrences() != 0; }
  /// With no --target, --emit takes the GPU from the stage or the --arch.
  bool isForGPU() const;
  /// Finds the options that do not go together.
  llvm::Error check() const;
  /// The gradients that the options ask of `function`, if any.
  std::optional<mlir::tile::GradientRequest>
  getGradients(mlir::FunctionOpInterface function) const;
};

} // namespace tilerun

#endif
