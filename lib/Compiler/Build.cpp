#include "TileDialect/Compiler/Build.h"

#include "Cache.h"
#include "TileDialect/Compiler/Text.h"
#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

namespace mlir::tile {

static void addDialects(MLIRContext &context) {
  DialectRegistry registry;
  registerTileDialects(registry);
  context.appendDialectRegistry(registry);
}

Source::Source(llvm::MemoryBufferRef source, raw_ostream &diagnostics)
    : handler(sources, &context, diagnostics) {
  std::unique_ptr<llvm::MemoryBuffer> text = prepareText(source, diagnostics);
  if (!text)
    return;
  sources.AddNewSourceBuffer(std::move(text), {});
  addDialects(context);
  context.printOpOnDiagnostic(false);
  program = parseSourceFile<ModuleOp>(sources, &context);
}

static FailureOr<std::string> compileToBytes(ModuleOp program,
                                             CompileOptions options) {
  options.stage = Stage::Module;
  FailureOr<Compilation> result = compile(program, options);
  if (failed(result))
    return failure();
  return std::move(result->output);
}

static FailureOr<std::string> getBytecode(ModuleOp program) {
  std::string bytecode;
  llvm::raw_string_ostream os(bytecode);
  if (failed(verify(program)) || failed(writeBytecodeToFile(program, os)))
    return failure();
  return bytecode;
}

void replaceInCache(ModuleOp program, const CompileOptions &options,
                    const std::string &module) {
  if (FailureOr<std::string> bytecode = getBytecode(program);
      succeeded(bytecode))
    store({*bytecode, ""}, options, module);
}

FailureOr<std::string> buildModule(ModuleOp program,
                                   const CompileOptions &options) {
  FailureOr<std::string> bytecode = getBytecode(program);
  if (failed(bytecode))
    return failure();
  return findOrBuild({*bytecode, ""}, options, [&] {
    addDialects(*program.getContext());
    OwningOpRef<ModuleOp> copy = program.clone();
    return compileToBytes(*copy, options);
  });
}

FailureOr<std::string> buildModule(llvm::MemoryBufferRef source,
                                   const CompileOptions &options,
                                   raw_ostream &diagnostics) {
  return findOrBuild(source, options, [&]() -> FailureOr<std::string> {
    Source parsed(source, diagnostics);
    if (!parsed.get())
      return failure();
    return compileToBytes(parsed.get(), options);
  });
}

FailureOr<std::shared_ptr<tilert::Module>>
compileAndLoad(ModuleOp program, const CompileOptions &options) {
  FailureOr<std::string> bytes = buildModule(program, options);
  if (failed(bytes))
    return failure();
  try {
    return std::make_shared<tilert::Module>(std::move(*bytes));
  } catch (const tilert::Error &error) {
    return emitError(UnknownLoc::get(program.getContext()), error.what());
  }
}

} // namespace mlir::tile
