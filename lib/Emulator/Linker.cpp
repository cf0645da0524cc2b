#include "Linker.h"

#include "Decoder.h"

#include <algorithm>
#include <charconv>

namespace tileemu {

/// Returns where the variable starts.
static size_t reserve(size_t &used, const Variable &variable) {
  size_t start =
      (used + variable.alignment - 1) / variable.alignment * variable.alignment;
  used = start + variable.bytes;
  return start;
}

static bool isCall(const Statement &statement) {
  return statement.words[0] == "call";
}

Kernel link(const Syntax &module, const std::string &entry,
            const Addresses &globals) {
  return Linker(module, globals).link(entry);
}

Kernel Linker::link(const std::string &entry) {
  const Function &top = module.functions.at(entry);
  kernel.name = entry;
  kernel.requiredThreads = top.requiredThreads;
  kernel.mostThreads = top.mostThreads;
  for (const std::string &name : top.parameters) {
    const Variable &variable = top.scopes[0].variables.at(name);
    addresses[&variable] = reserve(kernel.parameterBytes, variable);
    kernel.parameters.push_back({addresses[&variable], variable.bytes});
  }
  std::vector<std::string> callers;
  place(entry, callers);
  for (const std::string &name : order)
    decodeFunction(name);
  reserve(kernel.sharedBytes, {{}, {}, 0, dynamicAlignment, 0, {}});
  reserve(kernel.localBytes, {{}, {}, 0, 16, 0, {}});
  return std::move(kernel);
}

/// Numbers the instructions of a function, and of those that it calls.
void Linker::place(const std::string &name, std::vector<std::string> &callers) {
  if (std::ranges::count(callers, name))
    fail(name, " is recursive, which is not supported");
  if (!module.functions.contains(name))
    fail("the module calls ", name, ", but does not define it");
  const Function &placed = module.functions.at(name);
  if (positions.contains(&placed))
    return;
  order.push_back(name);
  if (!placed.isEntry) {
    Callee &callee = callees[name] = {size, getHidden("link " + name), {}, {}};
    function = &placed;
    scope = 0;
    for (const std::string &parameter : placed.parameters)
      callee.parameters.push_back(getCallParameter(parameter));
    for (const std::string &result : placed.results)
      callee.results.push_back(getCallParameter(result));
  }
  for (const Statement &statement : placed.statements) {
    positions[&placed].push_back(size);
    size += isCall(statement) ? 2 : 1;
  }
  // Running off the end returns.
  positions[&placed].push_back(size++);
  callers.push_back(name);
  for (const Statement &statement : placed.statements)
    for (const Operand &operand : statement.operands)
      if (isCall(statement) && operand.kind == Operand::Kind::Name)
        place(operand.name, callers);
  callers.pop_back();
}

void Linker::decodeFunction(const std::string &name) {
  functionName = name;
  function = &module.functions.at(name);
  for (const Statement &statement : function->statements) {
    scope = statement.scope;
    try {
      kernel.instructions.push_back(decode(statement, *this));
    } catch (const Fault &fault) {
      fail("line ", statement.line, ": ", fault.what());
    }
    if (!isCall(statement))
      continue;
    afterCall.guard = kernel.instructions.back().guard;
    afterCall.guardIsNegated = kernel.instructions.back().guardIsNegated;
    kernel.instructions.push_back(afterCall);
  }
  kernel.instructions.push_back(decode({0, 0, {}, {"ret"}, {}}, *this));
}

const Variable *Linker::find(const std::string &name) const {
  size_t digits = name.find_last_not_of("0123456789") + 1;
  size_t number = SIZE_MAX;
  std::from_chars(name.data() + digits, name.data() + name.size(), number);
  for (int at = scope; at >= 0; at = function->scopes[at].parent) {
    const auto &variables = function->scopes[at].variables;
    if (auto one = variables.find(name);
        one != variables.end() && !one->second.registers)
      return &one->second;
    if (auto many = variables.find(name.substr(0, digits));
        many != variables.end() && number < many->second.registers)
      return &many->second;
  }
  auto global = module.variables.find(name);
  return global == module.variables.end() ? nullptr : &global->second;
}

Slot Linker::getHidden(const std::string &purpose) {
  auto [found, isNew] = slots.try_emplace({nullptr, purpose}, kernel.registers);
  kernel.registers += isNew;
  return found->second;
}

Slot Linker::addPreset(const std::string &key,
                       decltype(Kernel::Preset::get) get) {
  Slot next = kernel.registers;
  Slot slot = getHidden(key);
  if (slot == next)
    kernel.presets.push_back({slot, std::move(get)});
  return slot;
}

Slot Linker::getConstant(uint64_t bits) {
  return addPreset(std::to_string(bits),
                   [=](const Warp &, int) { return bits; });
}

Slot Linker::getRegister(const std::string &name) {
  if (name == "_")
    return getHidden(name);
  const Variable *variable = find(name);
  if (!variable || variable->space != "reg")
    fail("'", name, "' is not a register");
  auto [found, isNew] = slots.try_emplace({variable, name}, kernel.registers);
  kernel.registers += isNew;
  return found->second;
}

bool Linker::isPredicate(const std::string &name) const {
  const Variable *variable = name.empty() ? nullptr : find(name);
  return variable && variable->space == "reg" && variable->bytes < 2;
}

uint64_t Linker::getAddress(const Variable &variable) {
  if (auto known = addresses.find(&variable); known != addresses.end())
    return known->second;
  if (variable.space == "shared")
    return addresses[&variable] = reserve(kernel.sharedBytes, variable);
  if (variable.space == "local")
    return addresses[&variable] = reserve(kernel.localBytes, variable);
  // The parameters of calls are in local memory, though `ld.param` reads them.
  if (variable.space == "param")
    return addresses[&variable] = reserve(kernel.localBytes, variable) +
                                  getBase(Window::Local) -
                                  getBase(Window::Parameters);
  if (!module.variables.contains(variable.name))
    fail("a ", variable.space, " variable within a function is not supported");
  return globals.at(variable.name);
}

Linker::Range Linker::getCallParameter(const std::string &name) {
  const Variable *variable = find(name);
  if (!variable || variable->space != "param")
    fail("'", name, "' is not a .param variable");
  return {getAddress(*variable) + getBase(Window::Parameters) -
              getBase(Window::Local),
          variable->bytes};
}

/// Null unless `name` is a special register.
static decltype(Kernel::Preset::get) getSpecial(const std::string &name) {
  if (name == "%laneid")
    return [](const Warp &, int lane) { return lane; };
  if (name == "%warpid")
    return [](const Warp &warp, int) { return warp.firstThread / kWarpSize; };
  if (name == "WARP_SZ")
    return [](const Warp &, int) { return kWarpSize; };
  size_t axis = std::string_view("xyz").find(name.back());
  std::string family = name.substr(0, name.size() - 1);
  if (axis > 2)
    return nullptr;
  if (family == "%ntid.")
    return
        [=](const Warp &warp, int) { return warp.block.launch.threads[axis]; };
  if (family == "%nctaid.")
    return [=](const Warp &warp, int) { return warp.block.launch.grid[axis]; };
  if (family == "%ctaid.")
    return [=](const Warp &warp, int) { return warp.block.position[axis]; };
  if (family != "%tid.")
    return nullptr;
  return [=](const Warp &warp, int lane) {
    uint32_t thread = warp.firstThread + lane;
    for (size_t faster = 0; faster < axis; ++faster)
      thread /= warp.block.launch.threads[faster];
    return thread % warp.block.launch.threads[axis];
  };
}

Slot Linker::getValue(const std::string &name, uint64_t offset) {
  const Variable *variable = find(name);
  if (variable && variable->space == "shared" && variable->bytes == 0) {
    dynamicAlignment = std::max(dynamicAlignment, variable->alignment);
    return addPreset("dynamic " + std::to_string(offset),
                     [=](const Warp &warp, int) {
                       return warp.block.launch.kernel.sharedBytes + offset;
                     });
  }
  if (variable && variable->space != "reg")
    return getConstant(getAddress(*variable) + offset);
  if (offset != 0)
    fail("'", name, "' cannot have an offset");
  auto special = variable ? nullptr : getSpecial(name);
  return special ? addPreset(name, special) : getRegister(name);
}

uint32_t Linker::getLabel(const std::string &name) const {
  for (int at = scope; at >= 0; at = function->scopes[at].parent)
    if (auto label = function->scopes[at].labels.find(name);
        label != function->scopes[at].labels.end())
      return positions.at(function)[label->second];
  fail("there is no label '", name, "'");
}

const Linker::Callee &Linker::getCallee(const std::string &name) {
  if (!callees.contains(name))
    fail("'", name, "' is not a function");
  return callees.at(name);
}

const Linker::Callee *Linker::getCurrentCallee() const {
  return function->isEntry ? nullptr : &callees.at(functionName);
}

} // namespace tileemu
