// Compiles a tile program and runs it on arrays from the command line.

#include "Arguments.h"
#include "Npy.h"
#include "OutputFile.h"
#include "Report.h"
#include "TileDialect/Compiler/Executable.h"
#include "mlir/IR/Diagnostics.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Support/WithColor.h"

#include <csignal>

namespace cl = llvm::cl;
using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using llvm::Twine;
using namespace mlir::tile;
using namespace tilerun;

namespace {

struct Options {
  template <typename T>
  struct Repeated : cl::list<T> {
    Repeated(StringRef name, StringRef value, StringRef help, cl::cat category)
        : cl::list<T>(name, cl::value_desc(value), cl::desc(help), category) {}
  };

  cl::OptionCategory category{"tile-run options"};
  cl::cat ours{category};
  cl::opt<std::string> file{cl::Positional, cl::Required,
                            cl::desc("<program.mlir>"), ours};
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
  cl::opt<double> rtol{"rtol", cl::desc("Relative tolerance of --expect"),
                       ours};
  cl::opt<double> atol{"atol", cl::desc("Absolute tolerance of --expect"),
                       ours};
  cl::opt<std::string> target{"target", cl::value_desc("NAME"), cl::init("cpu"),
                              cl::desc("Where to run: cpu"), ours};
  cl::opt<std::string> arch{
      "arch", cl::value_desc("NAME"), cl::init("native"),
      cl::desc("The processor: native, x86-64-v3, x86-64-v4, aarch64, ..."),
      ours};
  cl::opt<int> threads{"threads", cl::value_desc("N"),
                       cl::desc("The most threads to use (default: all cores)"),
                       ours};
  cl::opt<bool> fastMath{"fast-math",
                         cl::desc("Allow reassociation and reciprocals"), ours};
  cl::opt<Stage> emit{
      "emit", cl::desc("Stop and write a stage"), cl::init(Stage::Module),
      cl::values(clEnumValN(Stage::Tile, "tile", "Guarded and fused tile IR"),
                 clEnumValN(Stage::Loops, "loops", "Kernels as block loops"),
                 clEnumValN(Stage::Vector, "vector", "Native vectors"),
                 clEnumValN(Stage::LLVMDialect, "llvm-dialect", "LLVM dialect"),
                 clEnumValN(Stage::LLVM, "llvm", "Optimised LLVM IR"),
                 clEnumValN(Stage::Assembly, "asm", "Assembly"),
                 clEnumValN(Stage::Module, "module", "An object file")),
      ours};
  cl::opt<std::string> output{"o", cl::value_desc("FILE"), cl::init("-"),
                              cl::desc("Where --emit writes"), ours};
  cl::opt<bool> bench{"bench", cl::desc("Time the run and print JSON"), ours};
  cl::opt<bool> verifyEach{"verify-each",
                           cl::desc("Verify the IR after each pass"), ours};

  bool emits() const { return emit.getNumOccurrences() != 0; }
};

/// One run of an entry point, from its arguments to its outputs.
class Run {
public:
  Run(const Options &options, const tilert::EntryPoint &entry,
      OutputFiles &files)
      : options(options), entry(entry), files(files) {}

  /// All that can go wrong with the command line does so before the run.
  Error prepare(TileEntry code) {
    Expected<tilert::Grid> grid = parseGrid();
    if (!grid)
      return grid.takeError();
    if (Error error = loadArguments())
      return error;
    if (auto error = invocation.bind(entry, code, arranged, *grid))
      return makeError(*error);
    if (Error error = forEach(options.prints, &Run::addPrint))
      return error;
    if (Error error = forEach(options.expects, &Run::addExpect))
      return error;
    return forEach(options.saves, &Run::addSave);
  }

  Error finish(double compileMilliseconds) {
    if (auto error = invocation.run(options.threads))
      return makeError(*error);
    for (auto [data, array] : llvm::zip(arguments, arranged))
      if (data.array.data != array.data)
        data.array.copyFrom(array);
    for (auto [index, stream] : saves)
      writeNpy(*stream, arguments[index]);
    if (Error error = files.commit())
      return error;
    for (size_t index : prints)
      printArray(llvm::outs(), arguments[index]);
    if (!options.bench)
      for (const Array &result : invocation.getResults())
        printArray(llvm::outs(), {result});
    if (Error error = checkExpected())
      return error;
    if (!options.bench)
      return Error::success();
    return benchmark(llvm::outs(), invocation, options.threads,
                     compileMilliseconds);
  }

private:
  Expected<tilert::Grid> parseGrid() const {
    tilert::Grid grid{1, 1, 1};
    if (entry.isKernel != (options.grid.getNumOccurrences() != 0))
      return makeError("@" + entry.name +
                       (entry.isKernel
                            ? " is a kernel, so it needs --grid"
                            : " is a host function; it takes no --grid"));
    if (!entry.isKernel)
      return grid;
    llvm::SmallVector<StringRef> extents;
    StringRef(options.grid).split(extents, ',', /*MaxSplit=*/2);
    for (auto [text, extent] : llvm::zip(extents, grid))
      if (text.trim().getAsInteger(10, extent) || extent < 0)
        return makeError(
            "--grid: expected 1 to 3 sizes, such as 4,8, but got '" +
            options.grid + "'");
    return grid;
  }

  Error loadArguments() {
    if (options.arguments.size() != entry.parameters.size()) {
      auto spellings = llvm::map_range(entry.parameters, [](const auto &p) {
        return StringRef(p.spelling);
      });
      return makeError("@" + entry.name + "(" + llvm::join(spellings, ", ") +
                       "): expected " + Twine(entry.parameters.size()) +
                       " arguments, but got " +
                       Twine(options.arguments.size()));
    }
    for (auto [i, parameter] : llvm::enumerate(entry.parameters))
      if (Error error = loadArgument(options.arguments[i], parameter))
        return addContext("argument " + Twine(i) + " (" + options.arguments[i] +
                              ")",
                          std::move(error));
    return Error::success();
  }

  Error loadArgument(StringRef text, const tilert::Parameter &parameter) {
    Expected<Data> data = parseArgument(text, parameter, arguments.size());
    if (!data)
      return data.takeError();
    Expected<Array> array = arrangeFor(data->array, parameter);
    if (!array)
      return array.takeError();
    if (std::optional<std::string> mismatch = parameter.findMismatch(*array))
      return makeError(*mismatch);
    arguments.push_back(*data);
    arranged.push_back(*array);
    return Error::success();
  }

  /// Passes on the index and the file of each `I=FILE` or `I`.
  Error forEach(const cl::list<std::string> &option,
                Error (Run::*add)(size_t, StringRef)) {
    for (StringRef text : option) {
      auto [number, path] = text.split('=');
      size_t index = 0;
      bool isValid = !number.getAsInteger(10, index) &&
                     index < arguments.size() &&
                     path.empty() == (add == &Run::addPrint);
      if (Error error = isValid
                            ? (this->*add)(index, path)
                            : makeError("expected " + option.ValueStr +
                                        ", with an argument number I below " +
                                        Twine(arguments.size())))
        return addContext("--" + option.ArgStr + " " + text, std::move(error));
    }
    return Error::success();
  }

  Error addPrint(size_t index, StringRef) {
    prints.push_back(index);
    return Error::success();
  }

  Error addSave(size_t index, StringRef path) {
    Expected<llvm::raw_ostream &> stream = files.open(path);
    if (!stream)
      return stream.takeError();
    saves.emplace_back(index, &*stream);
    return Error::success();
  }

  Error addExpect(size_t index, StringRef path) {
    const Array &actual = arguments[index].array;
    Expected<Data> data = readNpy(path, actual.type);
    if (!data)
      return data.takeError();
    if (data->array.type != actual.type || data->array.shape != actual.shape)
      return makeError("argument " + Twine(index) + " is " + actual.describe() +
                       ", but the file holds " + data->array.describe());
    expects.emplace_back(index, data->array);
    return Error::success();
  }

  Error checkExpected() const {
    auto given = [](const cl::opt<double> &option) {
      return option.getNumOccurrences() ? std::optional<double>(option)
                                        : std::nullopt;
    };
    Error all = Error::success();
    for (const auto &[index, expected] : expects)
      if (Error error =
              compareArrays(arguments[index], expected,
                            {given(options.rtol), given(options.atol)}))
        all = llvm::joinErrors(
            std::move(all),
            addContext("argument " + Twine(index), std::move(error)));
    return all;
  }

  const Options &options;
  const tilert::EntryPoint &entry;
  OutputFiles &files;
  std::vector<Data> arguments;
  /// The arguments in the layouts that the parameters ask for.
  std::vector<Array> arranged;
  tilert::Invocation invocation;
  std::vector<size_t> prints;
  std::vector<std::pair<size_t, llvm::raw_ostream *>> saves;
  std::vector<std::pair<size_t, Array>> expects;
};

Error checkOptions(const Options &options) {
  if (options.target != "cpu")
    return makeError("--target " + options.target +
                     " is not available; the only target is cpu");
  if (options.threads.getNumOccurrences() && options.threads < 1)
    return makeError("--threads must be at least 1");
  if (!(options.rtol >= 0 && options.atol >= 0))
    return makeError("--rtol and --atol must not be negative");
  if (!options.emits() && options.output.getNumOccurrences())
    return makeError("-o needs --emit; to write an array, use --save I=FILE");
  if (options.emits() && (options.bench || !options.saves.empty() ||
                          !options.prints.empty() || !options.expects.empty()))
    return makeError("--emit stops before the run, so it cannot go with "
                     "--save, --print, --expect or --bench");
  return Error::success();
}

/// Prints its own diagnostics.
mlir::FailureOr<Compilation> compileFile(const Options &options,
                                         const llvm::MemoryBuffer &file) {
  StringRef text = file.getBuffer();
  text.consume_front("\xEF\xBB\xBF"); // A byte-order mark.
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(
      llvm::MemoryBuffer::getMemBufferCopy(text, file.getBufferIdentifier()),
      {});
  mlir::DialectRegistry registry;
  registerTileDialects(registry);
  mlir::MLIRContext context(registry, mlir::MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  mlir::SourceMgrDiagnosticHandler handler(sources, &context);
  auto module = mlir::parseSourceFile<mlir::ModuleOp>(sources, &context);
  if (!module)
    return mlir::failure();
  CompileOptions settings{
      {options.arch, options.fastMath}, {}, options.emit, options.verifyEach};
  if (!options.emits() || options.entry.getNumOccurrences())
    settings.entry = options.entry;
  return compile(*module, settings);
}

Error useCompilation(const Options &options, const Compilation &compilation,
                     const Stopwatch &compileTime) {
  std::vector<std::string> inputs(options.arguments.begin(),
                                  options.arguments.end());
  inputs.push_back(options.file);
  for (StringRef expect : options.expects)
    inputs.emplace_back(expect.split('=').second);
  OutputFiles files(inputs);
  if (options.emits()) {
    Expected<llvm::raw_ostream &> stream = files.open(options.output);
    if (!stream)
      return stream.takeError();
    *stream << compilation.output;
    return files.commit();
  }

  Expected<Executable> executable = Executable::load(compilation);
  if (!executable)
    return executable.takeError();
  const tilert::EntryPoint &entry = compilation.entryPoints.front();
  Expected<TileEntry> code = executable->lookup(entry);
  if (!code)
    return code.takeError();
  double compileMilliseconds = compileTime.getMilliseconds();
  Run run(options, entry, files);
  if (Error error = run.prepare(*code))
    return error;
  return run.finish(compileMilliseconds);
}

int report(Error error) {
  int status = 0;
  llvm::handleAllErrors(std::move(error), [&](const llvm::ErrorInfoBase &info) {
    llvm::WithColor::error(llvm::errs(), "tile-run") << info.message() << "\n";
    status = 1;
  });
  return status;
}

} // namespace

int main(int argc, char **argv) {
  llvm::InitLLVM init(argc, argv);
  // A write past the limit on file size should fail like any other.
  std::signal(SIGXFSZ, SIG_IGN);
  // libLLVM registers thousands of options, and one of them is --threads.
  cl::ResetCommandLineParser();
  Options options;
  cl::ParseCommandLineOptions(argc, argv, "Compiles and runs a tile program\n");
  if (Error error = checkOptions(options))
    return report(std::move(error));

  Stopwatch compileTime;
  auto file = llvm::MemoryBuffer::getFileOrSTDIN(options.file);
  if (!file)
    return report(makeError("cannot read " + options.file + ": " +
                            file.getError().message()));
  mlir::FailureOr<Compilation> compilation = compileFile(options, **file);
  if (mlir::failed(compilation))
    return 1;
  return report(useCompilation(options, *compilation, compileTime));
}
