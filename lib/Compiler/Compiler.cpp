#include "TileDialect/Compiler/Compiler.h"

#include "Entries.h"
#include "Manifest.h"
#include "TileDialect/Codegen/Machine.h"
#include "TileDialect/IR/TileOps.h"
#include "TileDialect/Transforms/Steps.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/Verifier.h"

namespace mlir::tile {

namespace {
struct Targets {
  /// For a GPU, that of the host code.
  cpu::Target host;
  std::optional<device::Target> gpu;
};
} // namespace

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
                                  const Targets &targets, Compilation &result) {
  FailureOr<device::DeviceCode> onDevice = device::DeviceCode();
  if (targets.gpu) {
    onDevice = device::serialize(
        module, *targets.gpu,
        {options.libdevice, options.stage == Stage::LLVM, options.verifyEach});
    if (failed(onDevice))
      return failure();
    if (options.stage <= Stage::PTX) {
      result.output = onDevice->text;
      return success();
    }
  }

  std::unique_ptr<llvm::TargetMachine> machine = targets.host.createMachine();
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> code = translateModuleToLLVMIR(module, context);
  if (!code)
    return failure();
  code->setTargetTriple(targets.host.triple);
  code->setDataLayout(machine->createDataLayout());
  addConstant(*code, TILE_MANIFEST_SYMBOL,
              formatManifest(result.manifest, targets.host));
  if (targets.gpu) {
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
  if (options.stage == Stage::Module)
    result.output =
        tilert::packModule(std::move(result.output), result.manifest);
  return success();
}

static llvm::Error chooseTargets(const CompileOptions &options,
                                 Targets &targets) {
  bool isGPU = device::Target::isNamedBy(options.arch);
  if (isGPU ? options.stage == Stage::Loops || options.stage == Stage::Vector
            : llvm::is_contained({Stage::Layouts, Stage::Threads, Stage::PTX},
                                 options.stage))
    return llvm::createStringError("code for " + options.arch +
                                   " does not pass through that stage");
  if (isGPU)
    if (llvm::Error error =
            device::Target::get(options.arch).moveInto(targets.gpu))
      return error;
  return cpu::Target::get(isGPU ? getGPUHostArch() : options.arch)
      .moveInto(targets.host);
}

FailureOr<Compilation> compile(ModuleOp module, const CompileOptions &options) {
  Targets targets;
  if (llvm::Error error = chooseTargets(options, targets))
    return emitError(UnknownLoc::get(module.getContext()),
                     llvm::toString(std::move(error)));
  if (failed(checkCalls(module)))
    return failure();
  FailureOr<Entries> entries = selectEntries(module, options);
  if (failed(entries))
    return failure();
  auto run = [&](Stage stage, function_ref<void(OpPassManager &)> build) {
    if (stage > options.stage)
      return true;
    PassManager pm(module->getName());
    pm.enableVerifier(options.verifyEach);
    build(pm);
    return succeeded(pm.run(module));
  };

  if (!run(Stage::Tile, [&](OpPassManager &pm) {
        buildFrontEnd(pm, {.forCPU = !targets.gpu, .fuses = options.fuses});
      }))
    return failure();
  Compilation result{
      {},
      {targets.host.triple.getArchName().str(), targets.host.cpu,
       targets.host.listFeatures(), targets.gpu ? targets.gpu->name.str() : "",
       describeEntryPoints(module, *entries), entries->refusals}};
  if (!options.entry.empty() && result.manifest.entries.empty())
    return emitError(module.getLoc())
           << "@" << options.entry
           << " uses tiles, so only a kernel can run it";
  GPUOptions gpu{options.arch, options.fastMath, options.threads,
                 options.stages};
  bool isLowered =
      targets.gpu
          ? run(Stage::Layouts,
                [&](OpPassManager &pm) { buildGPULayouts(pm, gpu); }) &&
                run(Stage::Threads,
                    [&](OpPassManager &pm) { buildGPUThreads(pm, gpu); }) &&
                run(Stage::LLVMDialect, buildNVVMLowering)
          : run(Stage::Loops,
                [&](OpPassManager &pm) { buildCPULoops(pm, options.fuses); }) &&
                run(Stage::Vector,
                    [&](OpPassManager &pm) { buildCPUVectors(pm, options); }) &&
                run(Stage::LLVMDialect, buildLLVMLowering);
  if (!isLowered)
    return failure();
  if (options.stage <= Stage::LLVMDialect)
    llvm::raw_string_ostream(result.output) << module << "\n";
  else if (failed(generateCode(module, options, targets, result)))
    return failure();
  return result;
}

} // namespace mlir::tile
