#include "TileDialect/Autodiff/GradientEntry.h"

#include "TileDialect/Analysis/Accesses.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::tile {

static LogicalResult checkNumbers(FunctionOpInterface primal,
                                  SmallVector<int64_t> &numbers,
                                  bool areSeeds) {
  llvm::sort(numbers);
  numbers.erase(llvm::unique(numbers), numbers.end());
  for (uint64_t number : numbers) {
    if (number >= primal.getNumArguments())
      return emitError(primal.getLoc())
             << "@" << primal.getName() << " has no argument "
             << static_cast<int64_t>(number);
    Type type = primal.getArgumentTypes()[number];
    if (!isDifferentiable(type) || (areSeeds && !isa<MemRefType>(type)))
      return emitError(primal.getLoc())
             << "argument " << number << " of @" << primal.getName() << " is "
             << type << ", but only "
             << (areSeeds ? "an array of floats has a cotangent"
                          : "floats have a gradient");
  }
  return success();
}

static void fillDefaults(FunctionOpInterface primal, GradientRequest &request) {
  Accesses accesses(primal);
  SmallVector<int64_t> read;
  SmallVector<int64_t> written;
  for (auto [i, argument] : llvm::enumerate(primal.getArguments())) {
    unsigned effects = isArray(argument) ? accesses.getEffects(argument)
                                         : unsigned{Access::Reads};
    if (isDifferentiable(argument.getType()) && effects & Access::Reads)
      read.push_back(i);
    if (isDifferentiable(argument.getType()) && effects & ~Access::Reads)
      written.push_back(i);
  }
  request.wanted = request.wanted.value_or(read);
  request.seeded = request.seeded.value_or(written);
  if (request.gridAxes && isa<KernelOp>(*primal))
    return;
  request.gridAxes = isa<KernelOp>(*primal);
  if (!isa<KernelOp>(*primal))
    return;
  walkReachable(primal, [&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op).Case<BlockIdOp, GridDimOp>(
        [&](auto grid) {
          request.gridAxes =
              std::max<int64_t>(*request.gridAxes, grid.getAxis() + 1);
        });
  });
}

FailureOr<func::FuncOp> addGradientEntry(FunctionOpInterface primal,
                                         GradientRequest &request) {
  fillDefaults(primal, request);
  SmallVector<int64_t> &seeded = *request.seeded;
  SmallVector<int64_t> &wanted = *request.wanted;
  if (failed(checkNumbers(primal, seeded, /*areSeeds=*/true)))
    return failure();
  if (request.accumulate)
    wanted.append(std::exchange(seeded, {}));
  if (failed(checkNumbers(primal, wanted, /*areSeeds=*/false)))
    return failure();
  std::string &name = request.name;
  if (name.empty())
    name = (primal.getName() + (request.backward ? "_backward" : "_vjp")).str();
  if (SymbolTable::lookupSymbolIn(primal->getParentOp(), name))
    return emitError(primal.getLoc())
           << "cannot add @" << name
           << ", since the module has that name already";

  OpBuilder builder(primal.getContext());
  builder.getContext()->loadDialect<func::FuncDialect, TileDialect>();
  builder.setInsertionPointAfter(primal);
  TypeRange results = request.backward ? TypeRange() : primal.getResultTypes();
  auto entry = func::FuncOp::create(builder, primal.getLoc(), name,
                                    builder.getFunctionType({}, {}));
  Block *body = entry.addEntryBlock();
  auto add = [&](TypeRange types) {
    return llvm::map_to_vector(types, [&](Type type) -> Value {
      return body->addArgument(type, primal.getLoc());
    });
  };
  auto addPaired = [&](ArrayRef<int64_t> numbers) {
    return add(llvm::map_to_vector(numbers, [&](int64_t i) {
      return getGradientType(primal.getArgumentTypes()[i]);
    }));
  };
  auto grid = add(SmallVector<Type>(*request.gridAxes, builder.getIndexType()));
  auto arguments = add(primal.getArgumentTypes());
  auto cotangents = addPaired(seeded);
  auto seeds =
      add(llvm::filter_to_vector(primal.getResultTypes(), isDifferentiable));
  auto gradients = addPaired(wanted);
  entry.setType(builder.getFunctionType(body->getArgumentTypes(), results));
  builder.setInsertionPointToEnd(body);
  auto vjp =
      VjpOp::create(builder, primal.getLoc(), results, request.accumulate,
                    request.backward, primal.getName(), grid, arguments, seeded,
                    cotangents, seeds, wanted, gradients);
  func::ReturnOp::create(builder, primal.getLoc(), vjp.getResults());
  return entry;
}

} // namespace mlir::tile
