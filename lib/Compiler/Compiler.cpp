#include "TileDialect/Compiler/Compiler.h"

#include "Manifest.h"
#include "TileDialect/Codegen/Machine.h"
#include "TileDialect/IR/TileOps.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"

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

static void addConstant(llvm::Module &code, StringRef name, StringRef bytes) {
  llvm::Constant *contents =
      llvm::ConstantDataArray::getString(code.getContext(), bytes);
  llvm::GlobalVariable *global =
      code.getOrInsertGlobal(name, contents->getType());
  global->setInitializer(contents);
  global->setConstant(true);
  global->setAlignment(llvm::Align(8));
}

static LogicalResult generateCode(ModuleOp module,
                                  const CompileOptions &options,
                                  Compilation &result) {
  FailureOr<device::DeviceCode> onDevice = device::DeviceCode();
  if (result.gpu) {
    onDevice = device::serialize(
        module, *result.gpu,
        {options.libdevice, options.stage == Stage::LLVM, options.verifyEach});
    if (failed(onDevice))
      return failure();
    if (options.stage >= Stage::PTX)
      result.ptx = onDevice->text;
    if (options.stage <= Stage::PTX) {
      result.output = onDevice->text;
      return success();
    }
  }

  std::unique_ptr<llvm::TargetMachine> machine = result.target.createMachine();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return failure();
  code->setTargetTriple(result.target.triple);
  code->setDataLayout(machine->createDataLayout());
  addConstant(*code, TILE_MANIFEST_SYMBOL, formatManifest(result));
  if (result.gpu) {
    addConstant(*code, TILE_PTX_SYMBOL, onDevice->text);
    addConstant(*code, TILE_KERNELS_SYMBOL,
                {reinterpret_cast<const char *>(onDevice->kernels.data()),
                 onDevice->kernels.size() * sizeof(TileKernel)});
  }
  for (llvm::Function &function : *code)
    function.setDoesNotThrow();
  if (options.verifyEach && llvm::verifyModule(*code, &llvm::errs()))
    return emitError(module.getLoc(), "the LLVM module is not valid");
  cleanUp(*code, *machine);
  if (options.stage == Stage::LLVM)
    llvm::raw_string_ostream(result.output) << *code;
  else
    result.output = emitFile(*code, *machine,
                             options.stage == Stage::Assembly
                                 ? llvm::CodeGenFileType::AssemblyFile
                                 : llvm::CodeGenFileType::ObjectFile);
  return success();
}

static llvm::Error chooseTargets(const CompileOptions &options,
                                 Compilation &result) {
  bool isGPU = device::Target::isNamedBy(options.arch);
  if (isGPU ? options.stage == Stage::Loops || options.stage == Stage::Vector
            : llvm::is_contained({Stage::Layouts, Stage::Threads, Stage::PTX},
                                 options.stage))
    return llvm::createStringError("code for " + options.arch +
                                   " does not pass through that stage");
  if (isGPU)
    if (llvm::Error error =
            device::Target::get(options.arch).moveInto(result.gpu))
      return error;
  return cpu::Target::get(isGPU ? getGPUHostArch() : options.arch)
      .moveInto(result.target);
}

FailureOr<Compilation> compile(ModuleOp module, const CompileOptions &options) {
  Compilation result;
  if (llvm::Error error = chooseTargets(options, result))
    return emitError(UnknownLoc::get(module.getContext()),
                     llvm::toString(std::move(error)));
  result.gradients = options.gradients;
  if (!options.entry.empty() &&
      failed(selectEntry(module, options.entry, result.gradients)))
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
  result.entryPoints = describeEntryPoints(module);
  if (!options.entry.empty() && result.entryPoints.empty())
    return emitError(module.getLoc())
           << "@" << options.entry
           << " uses tiles, so only a kernel can run it";
  GPUOptions gpu{options.arch, options.fastMath, options.threads};
  bool isLowered =
      result.gpu
          ? run(Stage::Layouts,
                [&](OpPassManager &pm) { buildGPULayouts(pm, gpu); }) &&
                run(Stage::Threads,
                    [&](OpPassManager &pm) { buildGPUThreads(pm, gpu); }) &&
                run(Stage::LLVMDialect, buildNVVMLowering)
          : run(Stage::Loops, buildCPULoops) &&
                run(Stage::Vector,
                    [&](OpPassManager &pm) { buildCPUVectors(pm, options); }) &&
                run(Stage::LLVMDialect, buildLLVMLowering);
  if (!isLowered)
    return failure();
  if (options.stage <= Stage::LLVMDialect)
    llvm::raw_string_ostream(result.output) << module << "\n";
  else if (failed(generateCode(module, options, result)))
    return failure();
  return result;
}

} // namespace mlir::tile
