#include "Run.h"

#include "Arguments.h"
#include "GradientCheck.h"
#include "Npy.h"

namespace tilerun {

using llvm::Error;
using llvm::Expected;
using llvm::StringRef;
using llvm::Twine;

static bool holdsFloats(const tilert::Parameter &parameter) {
  return !isInteger(parameter.type);
}

void Run::Slot::collect() const {
  if (data.array.data != arranged.data)
    data.array.copyFrom(arranged);
}

Run::Run(const Options &options, Runner &runner, OutputFiles &files)
    : options(options), entry(runner.getEntry()), runner(runner), files(files),
      argumentCount(entry.parameters.size()) {
  if (!options.asksForGradients())
    return;
  gradients = &*entry.derivative;
  firstArgument = gradients->gridAxes;
  argumentCount -= firstArgument + gradients->seeded.size() +
                   llvm::count_if(entry.results, holdsFloats) +
                   gradients->wanted.size();
}

Error Run::bind(const tilert::Grid &grid) {
  std::vector<Array> arranged;
  arranged.reserve(slots.size());
  for (const Slot &slot : slots)
    arranged.push_back(slot.arranged);
  return runner.bind(arranged, grid);
}

Error Run::bindArguments() {
  Expected<tilert::Grid> grid = parseGrid();
  if (!grid)
    return grid.takeError();
  for (size_t axis = 0; axis < firstArgument; ++axis)
    llvm::cantFail(addSlot(std::to_string((*grid)[axis])));
  if (Error error = loadArguments())
    return error;
  if (Error error = gradients ? loadCotangents() : Error::success())
    return error;
  return bind(*grid);
}

Error Run::prepare() {
  if (Error error = bindArguments())
    return error;
  for (size_t i = 0; options.checkGrad && i < argumentCount; ++i) {
    Expected<Array> copy = duplicate(getArgument(i).data.array);
    if (!copy)
      return copy.takeError();
    originals.push_back(*copy);
  }
  return addOutputs();
}

Error Run::finish(double compileMilliseconds) {
  if (Error error = runner.run())
    return error;
  for (const Slot &slot : slots)
    slot.collect();
  for (auto [slot, stream] : saves)
    writeNpy(*stream, slot->data);
  if (Error error = files.commit())
    return error;
  for (const Slot *slot : prints)
    printArray(llvm::outs(), slot->data);
  if (!options.bench)
    for (const Array &result : runner.getResults())
      printArray(llvm::outs(), {result});
  if (Error error = checkExpected())
    return error;
  if (Error error = options.checkGrad ? checkGradients() : Error::success())
    return error;
  if (options.counters)
    printCounters(llvm::outs(), tilert::cuda::Device::takeEmulatorCounters());
  if (!options.bench)
    return Error::success();
  return benchmark(
      llvm::outs(), [&] { return runner.time(); }, compileMilliseconds);
}

Expected<tilert::Grid> Run::parseGrid() const {
  tilert::Grid grid{1, 1, 1};
  bool isKernel = entry.isKernel || firstArgument != 0;
  if (isKernel != (options.grid.getNumOccurrences() != 0))
    return makeError("@" + options.entry +
                     (isKernel ? " is a kernel, so it needs --grid"
                               : " is a host function; it takes no --grid"));
  if (!isKernel)
    return grid;
  llvm::SmallVector<StringRef> extents;
  StringRef(options.grid).split(extents, ',', /*MaxSplit=*/2);
  for (auto [text, extent] : llvm::zip(extents, grid))
    if (text.trim().getAsInteger(10, extent) || extent < 0)
      return makeError("--grid: expected 1 to 3 sizes, such as 4,8, but got '" +
                       options.grid + "'");
  return grid;
}

Error Run::addSlot(Expected<Data> data) {
  if (!data)
    return data.takeError();
  const tilert::Parameter &parameter = entry.parameters[slots.size()];
  Expected<Array> array = arrangeFor(data->array, parameter);
  if (array && parameter.isArray)
    array = copyBetweenGuards(Array(*array), options.guardPages);
  if (!array)
    return array.takeError();
  if (std::optional<std::string> mismatch = parameter.findMismatch(*array))
    return makeError(*mismatch);
  slots.push_back({*data, *array});
  return Error::success();
}

Error Run::addSlot(StringRef text) {
  return addSlot(parseArgument(text, entry.parameters[slots.size()],
                               slots.size() - firstArgument));
}

Error Run::loadArguments() {
  if (options.arguments.size() != argumentCount) {
    auto spellings = llvm::map_range(
        llvm::ArrayRef(entry.parameters).slice(firstArgument, argumentCount),
        [](const auto &p) { return StringRef(p.spelling); });
    return makeError("@" + options.entry + "(" + llvm::join(spellings, ", ") +
                     "): expected " + Twine(argumentCount) +
                     " arguments, but got " + Twine(options.arguments.size()));
  }
  for (auto [i, text] : llvm::enumerate(options.arguments))
    if (Error error = addSlot(text))
      return addContext("argument " + Twine(i) + " (" + text + ")",
                        std::move(error));
  return Error::success();
}

Error Run::loadCotangents() {
  std::vector<StringRef> unused(options.cotangents.begin(),
                                options.cotangents.end());
  // Only --check-grad can have outputs with no --cotangent at all.
  StringRef fallback = unused.empty() ? "random" : "0";
  auto add = [&](const std::string &name,
                 const std::vector<int64_t> &shape) -> Error {
    StringRef value = fallback;
    auto given = llvm::find_if(
        unused, [&](StringRef text) { return text.split('=').first == name; });
    if (given != unused.end()) {
      value = given->split('=').second;
      unused.erase(given);
    }
    if (Error error = addSlot(parseLike(
            value, entry.parameters[slots.size()].type, shape, slots.size())))
      return addContext("--cotangent " + name + "=" + value, std::move(error));
    return Error::success();
  };
  for (int64_t i : gradients->seeded)
    if (Error error = add(std::to_string(i), getArgument(i).data.array.shape))
      return error;
  for (auto [i, result] : llvm::enumerate(entry.results))
    if (Error error = holdsFloats(result) ? add("r" + std::to_string(i), {})
                                          : Error::success())
      return error;
  if (!unused.empty())
    return makeError(
        "--cotangent " + unused[0] +
        ": expected I=VALUE once for an argument, or rI=VALUE once "
        "for a float result");
  for (int64_t i : gradients->wanted) {
    const Array &argument = getArgument(i).data.array;
    // The run overwrites all of it.
    if (Error error =
            addSlot(parseLike("nan", argument.type, argument.shape, 0)))
      return addContext("the gradient of argument " + Twine(i),
                        std::move(error));
  }
  return Error::success();
}

const Run::Slot &Run::getGradient(size_t i) const {
  const auto &wanted = gradients->wanted;
  return slots[slots.size() - (wanted.end() - llvm::find(wanted, i))];
}

Error Run::forEach(const cl::list<std::string> &option, Add add) const {
  for (StringRef text : option) {
    auto [number, path] = text.split('=');
    size_t index = 0;
    bool isValid = !number.getAsInteger(10, index) && index < argumentCount &&
                   path.empty() != option.ValueStr.contains('=');
    if (Error error = isValid ? add(index, path)
                              : makeError("expected " + option.ValueStr +
                                          ", with an argument number I below " +
                                          Twine(argumentCount)))
      return addContext("--" + option.ArgStr + " " + text, std::move(error));
  }
  return Error::success();
}

Error Run::addOutputs() {
  auto addOutput = [&](const Slot &slot, StringRef path) -> Error {
    if (path.empty()) {
      prints.push_back(&slot);
      return Error::success();
    }
    Expected<llvm::raw_ostream &> stream = files.open(path);
    if (!stream)
      return stream.takeError();
    saves.emplace_back(&slot, &*stream);
    return Error::success();
  };
  if (Error error = forEach(options.expects, [&](size_t i, StringRef path) {
        return addExpect(i, path);
      }))
    return error;
  for (const cl::list<std::string> &option :
       {std::cref(options.prints), std::cref(options.saves),
        std::cref(options.printGrads), std::cref(options.saveGrads)})
    if (Error error = forEach(option, [&](size_t i, StringRef path) {
          return addOutput(option.ArgStr.ends_with("grad") ? getGradient(i)
                                                           : getArgument(i),
                           path);
        }))
      return error;
  return Error::success();
}

Error Run::addExpect(size_t index, StringRef path) {
  const Array &actual = getArgument(index).data.array;
  Expected<Data> data = readNpy(path, actual.type);
  if (!data)
    return data.takeError();
  if (data->array.type != actual.type || data->array.shape != actual.shape)
    return makeError("argument " + Twine(index) + " is " + actual.describe() +
                     ", but the file holds " + data->array.describe());
  expects.emplace_back(index, data->array);
  return Error::success();
}

static std::optional<double> getIfGiven(const cl::opt<double> &option) {
  return option.getNumOccurrences() ? std::optional<double>(option)
                                    : std::nullopt;
}

Error Run::checkExpected() const {
  Error all = Error::success();
  for (const auto &[index, expected] : expects)
    if (Error error =
            compareArrays(getArgument(index).data, expected,
                          {getIfGiven(options.rtol), getIfGiven(options.atol)}))
      all = llvm::joinErrors(
          std::move(all),
          addContext("argument " + Twine(index), std::move(error)));
  return all;
}

Error Run::checkGradients() {
  // Scalars are copied when they are bound, so each run binds again.
  std::vector<Array> results;
  auto run = [&]() -> Error {
    for (auto [i, original] : llvm::enumerate(originals))
      getArgument(i).arranged.copyFrom(original);
    if (Error error = bind({}))
      return error;
    if (Error error = runner.run())
      return error;
    for (size_t i = 0; i < argumentCount; ++i)
      getArgument(i).collect();
    for (auto [copy, result] : llvm::zip(results, runner.getResults()))
      copy.copyFrom(result);
    return Error::success();
  };
  GradientCheck check{run, {}, 0, getIfGiven(options.rtol)};
  const Slot *seed = slots.data() + firstArgument + argumentCount;
  for (int64_t i : gradients->seeded)
    check.outputs.push_back({getArgument(i).data.array, seed++->data.array});
  for (const Array &result : runner.getResults()) {
    Expected<Array> copy = duplicate(result);
    if (!copy)
      return copy.takeError();
    results.push_back(*copy);
    if (!isInteger(result.type))
      check.outputs.push_back({*copy, seed++->data.array});
  }
  if (check.outputs.empty() || gradients->wanted.empty())
    return makeError("--check-grad: @" + options.entry +
                     " does not both take and write or return floats");
  for (const tilert::Parameter &parameter : entry.parameters)
    if (holdsFloats(parameter))
      check.epsilon = std::max(check.epsilon, getEpsilon(parameter.type));

  // The probes overwrite the gradients.
  std::vector<std::pair<int64_t, Array>> checked;
  for (int64_t i : gradients->wanted) {
    Expected<Array> gradient = duplicate(getGradient(i).data.array);
    if (!gradient)
      return gradient.takeError();
    checked.emplace_back(i, *gradient);
  }
  Error all = Error::success();
  for (auto &[i, gradient] : checked)
    if (Error error = check.check(originals[i], gradient))
      all = llvm::joinErrors(
          std::move(all), addContext("argument " + Twine(i), std::move(error)));
    else if (!options.bench)
      llvm::outs() << "argument " << i
                   << ": the gradient agrees with finite differences\n";
  return all;
}

} // namespace tilerun
