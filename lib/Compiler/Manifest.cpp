#include "Manifest.h"

#include "TileDialect/Analysis/Accesses.h"
#include "TileDialect/Codegen/ABI.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Support/DebugStringHelper.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

namespace mlir::tile {

static_assert(tilert::kDynamic == ShapedType::kDynamic);

static tilert::Parameter describe(Type type) {
  tilert::Parameter parameter;
  parameter.spelling = debugString(type);
  parameter.type = getRuntimeType(type);
  if (auto array = dyn_cast<MemRefType>(type)) {
    parameter.isArray = true;
    parameter.shape = array.getShape();
    if (!array.getLayout().isIdentity())
      parameter.strides = ArrayRef(array.getStridesAndOffset().first).vec();
  }
  return parameter;
}

std::vector<tilert::EntryPoint> describeEntryPoints(ModuleOp module,
                                                    const Entries &chosen) {
  std::vector<tilert::EntryPoint> entries;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (!function.isPublic() || !hasEntrySignature(function))
      continue;
    tilert::EntryPoint &entry = entries.emplace_back();
    entry.name = function.getName();
    entry.isKernel = isa<KernelOp>(*function);
    if (auto found = chosen.derivatives.find(entry.name);
        found != chosen.derivatives.end())
      entry.derivative = found->second;
    Accesses accesses(function);
    for (Value argument : function.getArguments()) {
      tilert::Parameter &parameter =
          entry.parameters.emplace_back(describe(argument.getType()));
      unsigned effects = parameter.isArray ? accesses.getEffects(argument)
                                           : unsigned{Access::Reads};
      parameter.reads = effects & ~Access::Writes;
      parameter.writes = effects & ~Access::Reads;
    }
    for (Type type : function.getResultTypes())
      entry.results.push_back(describe(type));
  }
  return entries;
}

std::string formatManifest(const tilert::Manifest &manifest,
                           const cpu::Target &host) {
  auto spell = [](ArrayRef<tilert::Parameter> parameters) {
    return llvm::json::Array(llvm::map_range(
        parameters, [](const tilert::Parameter &p) { return p.spelling; }));
  };
  llvm::json::Array entries;
  for (const tilert::EntryPoint &entry : manifest.entries)
    entries.push_back(
        llvm::json::Object{{"name", llvm::json::fixUTF8(entry.name)},
                           {"kind", entry.isKernel ? "kernel" : "host"},
                           {"parameters", spell(entry.parameters)},
                           {"results", spell(entry.results)}});
  llvm::json::Object all{{"triple", host.triple.str()},
                         {"cpu", host.cpu},
                         {"entries", std::move(entries)}};
  if (!manifest.gpu.empty())
    all["gpu"] = manifest.gpu;
  return llvm::formatv("{0}", llvm::json::Value(std::move(all)));
}

} // namespace mlir::tile
