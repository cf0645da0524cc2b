#include "TileDialect/Compiler/Compiler.h"

#include "Manifest.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Passes/PassBuilder.h"

namespace mlir::tile {

/// Makes every function but the entry private, so that unused ones are dropped.
static LogicalResult selectEntry(ModuleOp module, StringRef name,
                                 std::optional<GradientRequest> &gradients) {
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
  if (gradients) {
    FailureOr<func::FuncOp> added = addGradientEntry(entry, *gradients);
    if (failed(added))
      return failure();
    entry = *added;
  }
  for (auto function : module.getOps<FunctionOpInterface>())
    function.setVisibility(function == entry
                               ? SymbolTable::Visibility::Public
                               : SymbolTable::Visibility::Private);
  return success();
}

/// The loops are already vectorised, blocked and unrolled, so LLVM needs only
/// to clean up and to hoist. That takes a fraction of the time of its -O2.
static void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager cycles;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerLoopAnalyses(loops);
  builder.registerFunctionAnalyses(functions);
  builder.registerCGSCCAnalyses(cycles);
  builder.registerModuleAnalyses(modules);
  builder.crossRegisterProxies(loops, functions, cycles, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, "function(sroa,early-cse<memssa>,lower-expect,"
              "instcombine<no-verify-fixpoint>,simplifycfg,"
              "loop-mssa(loop-rotate,licm),gvn,"
              "instcombine<no-verify-fixpoint>,simplifycfg,adce)"));
  passes.run(module, modules);
}

static LogicalResult generateCode(ModuleOp module,
                                  const CompileOptions &options,
                                  Compilation &result) {
  std::unique_ptr<llvm::TargetMachine> machine = result.target.createMachine();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return failure();
  code->setTargetTriple(result.target.triple);
  code->setDataLayout(machine->createDataLayout());
  llvm::Constant *manifest =
      llvm::ConstantDataArray::getString(context, formatManifest(result));
  llvm::GlobalVariable *global =
      code->getOrInsertGlobal(TILE_MANIFEST_SYMBOL, manifest->getType());
  global->setInitializer(manifest);
  global->setConstant(true);
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();
  if (options.verifyEach && llvm::verifyModule(*code, &llvm::errs()))
    return emitError(module.getLoc(), "the LLVM module is not valid");
  optimize(*code, *machine);

  SmallString<0> buffer;
  llvm::raw_svector_ostream os(buffer);
  if (options.stage == Stage::LLVM) {
    os << *code;
  } else {
    llvm::legacy::PassManager passes;
    if (machine->addPassesToEmitFile(passes, os, nullptr,
                                     options.stage == Stage::Assembly
                                         ? llvm::CodeGenFileType::AssemblyFile
                                         : llvm::CodeGenFileType::ObjectFile))
      return emitError(module.getLoc(), "LLVM cannot write this kind of file");
    passes.run(*code);
  }
  result.output = buffer.str();
  return success();
}

FailureOr<Compilation> compile(ModuleOp module, const CompileOptions &options) {
  llvm::Expected<cpu::Target> target = cpu::Target::get(options.arch);
  if (!target)
    return emitError(UnknownLoc::get(module.getContext()),
                     llvm::toString(target.takeError()));
  std::optional<GradientRequest> gradients = options.gradients;
  if (!options.entry.empty() &&
      failed(selectEntry(module, options.entry, gradients)))
    return failure();
  auto run = [&](Stage stage, function_ref<void(OpPassManager &)> build) {
    if (stage > options.stage)
      return true;
    PassManager pm(module->getName());
    pm.enableVerifier(options.verifyEach);
    build(pm);
    return succeeded(pm.run(module));
  };

  if (!run(Stage::Tile, buildFrontEnd))
    return failure();
  Compilation result{{}, describeEntryPoints(module), *target, gradients};
  if (!options.entry.empty() && result.entryPoints.empty())
    return emitError(module.getLoc())
           << "@" << options.entry
           << " uses tiles, so only a kernel can run it";
  if (!run(Stage::Loops, buildCPULoops) ||
      !run(Stage::Vector,
           [&](OpPassManager &pm) { buildCPUVectors(pm, options); }) ||
      !run(Stage::LLVMDialect, buildLLVMLowering))
    return failure();
  if (options.stage <= Stage::LLVMDialect)
    llvm::raw_string_ostream(result.output) << module << "\n";
  else if (failed(generateCode(module, options, result)))
    return failure();
  return result;
}

} // namespace mlir::tile
