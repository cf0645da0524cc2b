#include "Manifest.h"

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

std::vector<tilert::EntryPoint> describeEntryPoints(ModuleOp module) {
  std::vector<tilert::EntryPoint> entries;
  for (auto function : module.getOps<FunctionOpInterface>()) {
    if (!function.isPublic() || !hasEntrySignature(function))
      continue;
    tilert::EntryPoint &entry = entries.emplace_back();
    entry.name = function.getName();
    entry.isKernel = isa<KernelOp>(*function);
    for (Type type : function.getArgumentTypes())
      entry.parameters.push_back(describe(type));
    for (Type type : function.getResultTypes())
      entry.results.push_back(describe(type));
  }
  return entries;
}

std::string formatManifest(const Compilation &compilation) {
  auto spell = [](ArrayRef<tilert::Parameter> parameters) {
    return llvm::json::Array(llvm::map_range(
        parameters, [](const tilert::Parameter &p) { return p.spelling; }));
  };
  llvm::json::Array entries;
  for (const tilert::EntryPoint &entry : compilation.entryPoints)
    entries.push_back(
        llvm::json::Object{{"name", llvm::json::fixUTF8(entry.name)},
                           {"kind", entry.isKernel ? "kernel" : "host"},
                           {"parameters", spell(entry.parameters)},
                           {"results", spell(entry.results)}});
  llvm::json::Object manifest{{"triple", compilation.target.triple.str()},
                              {"cpu", compilation.target.cpu},
                              {"entries", std::move(entries)}};
  if (compilation.gpu)
    manifest["gpu"] = compilation.gpu->name;
  return llvm::formatv("{0}", llvm::json::Value(std::move(manifest)));
}

} // namespace mlir::tile
