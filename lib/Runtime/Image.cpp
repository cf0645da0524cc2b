#include "Image.h"

#include "Processor.h"
#include "TileDialect/Runtime/ABI.h"
#include "TileDialect/Runtime/Error.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cstring>
#include <vector>

namespace tilert {

static void check(bool holds, const char *problem) {
  if (!holds)
    throw Error(TileInvalidModule,
                std::string("the module cannot be linked: ") + problem);
}

/// Looks in the runtime and what it links, and then in the vector math library.
static void *findImport(const char *name) {
  static void *const runtime = [] {
    Dl_info self{};
    dladdr(reinterpret_cast<void *>(&tileRtCall), &self);
    return dlopen(self.dli_fname, RTLD_NOW | RTLD_NOLOAD);
  }();
  if (void *address = dlsym(runtime, name))
    return address;
  static void *const math = dlopen(kVectorMathLibrary, RTLD_NOW | RTLD_LOCAL);
  if (void *address = math ? dlsym(math, name) : nullptr)
    return address;
  throw Error(TileInvalidModule, std::string("the module needs ") + name +
                                     ", which neither this runtime nor " +
                                     kVectorMathLibrary +
                                     " on this machine has");
}

class Linker {
public:
  Linker(std::string_view object, Image &image) : object(object), image(image) {
    auto header = read<Elf64_Ehdr>(0, sizeof(Elf64_Ehdr))[0];
    check(object.starts_with(ELFMAG) && header.e_type == ET_REL,
          "it is no ELF object");
    sections =
        read<Elf64_Shdr>(header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    for (const Elf64_Shdr &section : sections)
      if (section.sh_type == SHT_SYMTAB) {
        symbols = read<Elf64_Sym>(section.sh_offset, section.sh_size);
        const Elf64_Shdr &table = at(sections, section.sh_link);
        names = slice(table.sh_offset, table.sh_size);
      }
    place();
    resolve();
    for (const Elf64_Shdr &section : sections)
      if (section.sh_type == SHT_RELA && at(addresses, section.sh_info))
        relocate(section);
    char *code = image.memory.get();
    __builtin___clear_cache(code, code + codeBytes);
    check(mprotect(code, codeBytes, PROT_READ | PROT_EXEC) == 0,
          "the system does not let memory be made executable");
  }

private:
  std::string_view slice(uint64_t offset, uint64_t bytes) const {
    check(offset <= object.size() && bytes <= object.size() - offset,
          "a section is outside it");
    return object.substr(offset, bytes);
  }
  template <typename T>
  std::vector<T> read(uint64_t offset, uint64_t bytes) const {
    std::string_view all = slice(offset, bytes);
    std::vector<T> items(bytes / sizeof(T));
    all.copy(reinterpret_cast<char *>(items.data()), items.size() * sizeof(T));
    return items;
  }
  template <typename T>
  static const T &at(const std::vector<T> &items, size_t i) {
    check(i < items.size(), "an index is out of range");
    return items[i];
  }

  /// A stub for each symbol, the code and the constants, and on other pages the
  /// variables.
  void place() {
    constexpr uint64_t kMostBytes = INT32_MAX;
    uint64_t page = sysconf(_SC_PAGESIZE);
    uint64_t size = symbols.size() * sizeof(Stub);
    auto align = [&](uint64_t to) { return size += -size % std::max(to, 1UL); };
    std::vector<uint64_t> offsets(sections.size());
    for (uint64_t writable : {0, SHF_WRITE}) {
      codeBytes = align(page);
      for (size_t i = 0; i < sections.size(); ++i) {
        if ((sections[i].sh_flags & (SHF_ALLOC | SHF_WRITE)) !=
            (SHF_ALLOC | writable))
          continue;
        offsets[i] = align(std::min(sections[i].sh_addralign, page));
        size += std::min(sections[i].sh_size, kMostBytes);
        check(size < kMostBytes, "its code and globals take 2 GiB or more");
      }
    }
    check(size != 0, "it has no code");
    void *memory = mmap(nullptr, align(page), PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      throw std::bad_alloc();
    image.memory.reset(static_cast<char *>(memory),
                       [size](char *all) { munmap(all, size); });
    addresses.resize(sections.size());
    for (size_t i = 0; i < sections.size(); ++i) {
      const Elf64_Shdr &section = sections[i];
      if (!(section.sh_flags & SHF_ALLOC))
        continue;
      addresses[i] = image.memory.get() + offsets[i];
      if (section.sh_type != SHT_NOBITS)
        slice(section.sh_offset, section.sh_size)
            .copy(addresses[i], section.sh_size);
    }
  }

  Stub &getStub(size_t symbol) const {
    at(symbols, symbol);
    return reinterpret_cast<Stub *>(image.memory.get())[symbol];
  }

  char *locate(const Elf64_Sym &symbol) const {
    check(symbol.st_value <= sections[symbol.st_shndx].sh_size,
          "a symbol is outside its section");
    return addresses[symbol.st_shndx] + symbol.st_value;
  }

  void resolve() {
    for (size_t i = 1; i < symbols.size(); ++i) {
      const Elf64_Sym &symbol = symbols[i];
      check(symbol.st_name < names.size() && names.back() == '\0',
            "a name is outside it");
      const char *name = &names[symbol.st_name];
      void *address = nullptr;
      if (symbol.st_shndx == SHN_UNDEF)
        address = findImport(name);
      else if (symbol.st_shndx < addresses.size() && addresses[symbol.st_shndx])
        address = locate(symbol);
      getStub(i) = Stub(address);
      if (symbol.st_shndx != SHN_UNDEF &&
          ELF64_ST_BIND(symbol.st_info) != STB_LOCAL)
        image.exports[name] = address;
    }
  }

  void relocate(const Elf64_Shdr &list) {
    for (const Elf64_Rela &entry :
         read<Elf64_Rela>(list.sh_offset, list.sh_size)) {
      uint64_t size = sections[list.sh_info].sh_size;
      check(entry.r_offset < size, "a relocation is outside its section");
      size_t symbol = ELF64_R_SYM(entry.r_info);
      check(applyRelocation(ELF64_R_TYPE(entry.r_info),
                            {addresses[list.sh_info] + entry.r_offset,
                             size - entry.r_offset},
                            getStub(symbol), entry.r_addend,
                            symbols[symbol].st_shndx == SHN_UNDEF),
            "a relocation is unknown or out of range");
    }
  }

  std::string_view object;
  Image &image;
  std::vector<Elf64_Shdr> sections;
  std::vector<Elf64_Sym> symbols;
  std::string_view names;
  /// Of each section; null if it is not loaded.
  std::vector<char *> addresses;
  uint64_t codeBytes = 0;
};

Image::Image(std::string_view object) { const Linker linker(object, *this); }

void *Image::find(const std::string &name) const {
  auto found = exports.find(name);
  check(found != exports.end() && found->second, "a symbol is missing");
  return found->second;
}

} // namespace tilert
