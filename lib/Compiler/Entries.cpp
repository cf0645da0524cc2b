#include "Entries.h"

#include "TileDialect/Analysis/Accesses.h"

namespace mlir::tile {

/// Unused private functions are dropped.
static void makeOthersPrivate(Operation *entry) {
  for (auto function : entry->getBlock()->getOps<FunctionOpInterface>())
    function.setVisibility(function == entry
                               ? SymbolTable::Visibility::Public
                               : SymbolTable::Visibility::Private);
}

static FailureOr<FunctionOpInterface> findEntry(ModuleOp module,
                                                StringRef name) {
  auto entry = module.lookupSymbol<FunctionOpInterface>(name);
  if (!entry) {
    InFlightDiagnostic error = emitError(module.getLoc())
                               << "there is no function @" << name;
    StringRef separator = "; the module has @";
    for (auto function : module.getOps<FunctionOpInterface>())
      if (hasEntrySignature(function))
        error << std::exchange(separator, ", @") << function.getName();
    return error;
  }
  if (!hasEntrySignature(entry))
    return emitError(entry.getLoc())
           << "@" << name
           << " cannot be an entry point: it must have a body, take arrays and "
              "scalars, and return only scalars";
  return entry;
}

static FailureOr<func::FuncOp> addGradient(FunctionOpInterface primal,
                                           GradientRequest request,
                                           Entries &entries) {
  FailureOr<func::FuncOp> added = addGradientEntry(primal, request);
  if (succeeded(added))
    entries.derivatives[added->getName()] = {
        primal.getName().str(), *request.gridAxes,
        ArrayRef(*request.seeded).vec(), ArrayRef(*request.wanted).vec()};
  return added;
}

/// Why a gradient that nobody named cannot be had; empty if it can.
static std::string findObstacle(FunctionOpInterface primal,
                                const GradientRequest &request) {
  std::string obstacle;
  walkReachable(primal, [&](Operation *op) {
    auto global = dyn_cast<memref::GetGlobalOp>(op);
    if (isa<VjpOp>(op))
      obstacle = "the function computes gradients itself";
    else if (global && request.accumulate &&
             !SymbolTable::lookupNearestSymbolFrom<memref::GlobalOp>(
                  op, global.getNameAttr())
                  .getConstant())
      obstacle = "a tape cannot follow a global that is not constant";
  });
  if (!obstacle.empty())
    return obstacle;

  // Other threads may be compiling in this context, and their errors are
  // theirs.
  ScopedDiagnosticHandler handler(
      primal.getContext(),
      [&, thread = llvm::get_threadid()](Diagnostic &diagnostic) {
        if (llvm::get_threadid() != thread)
          return failure();
        llvm::raw_string_ostream os(obstacle);
        if (auto loc =
                diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
          os << loc.getFilename().getValue() << ":" << loc.getLine() << ":"
             << loc.getColumn() << ": ";
        os << diagnostic;
        return success();
      });
  OwningOpRef<ModuleOp> copy = primal->getParentOfType<ModuleOp>().clone();
  Entries unused;
  FailureOr<func::FuncOp> added =
      addGradient(copy->lookupSymbol<FunctionOpInterface>(primal.getName()),
                  request, unused);
  if (failed(added))
    return obstacle;
  makeOthersPrivate(*added);
  PassManager pm(copy.get()->getName());
  pm.enableVerifier(false);
  buildFrontEnd(pm);
  return succeeded(pm.run(*copy)) ? "" : obstacle;
}

static bool writesFloats(FunctionOpInterface function) {
  Accesses accesses(function);
  return llvm::any_of(function.getResultTypes(), isDifferentiable) ||
         llvm::any_of(function.getArguments(), [&](Value argument) {
           return isArray(argument) && isDifferentiable(argument.getType()) &&
                  accesses.getEffects(argument) & ~Access::Reads;
         });
}

static void addAllGradients(ModuleOp module, const CompileOptions &options,
                            Entries &entries) {
  DenseSet<Attribute> adjoints;
  for (Operation &op : module)
    if (auto name = op.getAttrOfType<FlatSymbolRefAttr>(kAdjointAttrName))
      adjoints.insert(name.getAttr());
  for (auto primal : llvm::to_vector(module.getOps<FunctionOpInterface>())) {
    if (!primal.isPublic() || !hasEntrySignature(primal) ||
        adjoints.contains(primal.getNameAttr()))
      continue;
    for (bool accumulates : {true, false}) {
      GradientRequest request{{}, {}, accumulates, /*backward=*/true, {}};
      request.name =
          (primal.getName() + (accumulates ? "_accumulate" : "_backward"))
              .str();
      if (accumulates)
        request.gridAxes = 3;
      if (!(accumulates ? options.addsAccumulate : options.addsBackward) ||
          module.lookupSymbol(request.name))
        continue;
      std::string obstacle = writesFloats(primal)
                                 ? findObstacle(primal, request)
                                 : "the function writes and returns no floats";
      if (!obstacle.empty() || failed(addGradient(primal, request, entries)))
        entries.refusals.push_back({request.name, obstacle});
    }
  }
}

FailureOr<Entries> selectEntries(ModuleOp module,
                                 const CompileOptions &options) {
  Entries entries;
  if (!options.entry.empty()) {
    FailureOr<FunctionOpInterface> entry = findEntry(module, options.entry);
    if (failed(entry))
      return failure();
    Operation *kept = *entry;
    if (options.gradients) {
      FailureOr<func::FuncOp> added =
          addGradient(*entry, *options.gradients, entries);
      if (failed(added))
        return failure();
      kept = *added;
    }
    makeOthersPrivate(kept);
  }
  if (options.addsBackward || options.addsAccumulate)
    addAllGradients(module, options, entries);
  return entries;
}

} // namespace mlir::tile
