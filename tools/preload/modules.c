// Call sites are recorded as module and offset. The command finds their names afterwards.
#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include "preload.h"

typedef struct dl_phdr_info Module;

enum { kDeepest = 24, kLongestBuildId = 32 };

static bool is_verbs(const Module* module) {
  return strncmp(basename(module->dlpi_name), "libibverbs", strlen("libibverbs")) == 0;
}

static bool holds(const Module* module, uint64_t address, uint64_t length) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const Elf64_Phdr* const segment = &module->dlpi_phdr[i];
    const uint64_t offset = address - module->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
      return length <= segment->p_memsz - offset;
    }
  }
  return false;
}

// Whether a symbol or library that the module is linked to starts so. A name that it only hands to
// dlopen or dlsym is not in this table.
static bool is_linked_to(const Module* module, const char* prefix) {
  uint64_t table = 0, size = 0;
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    if (module->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    const Elf64_Dyn* entry = (const Elf64_Dyn*)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == DT_STRTAB) table = entry->d_un.d_ptr;
      if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
    }
  }
  // The loader relocates this address on some machines only, and never the vDSO's.
  if (table < module->dlpi_addr) table += module->dlpi_addr;
  if (!holds(module, table, size)) return false;
  const char* const end = (const char*)table + size;
  for (const char* name = (const char*)table; name < end; name += strlen(name) + 1) {
    if (strncmp(name, prefix, strlen(prefix)) == 0) return true;
  }
  return false;
}

static int find_verbs(Module* module, size_t size, void* name) {
  (void)size;
  if (is_verbs(module)) *(const char**)name = module->dlpi_name;
  return is_verbs(module);
}

void* find_real(const char* name, const char* version) {
  // dlvsym would pass over a later preload that has no versions; dlsym before glibc 2.36 gives the
  // oldest version, whose structs differ.
  void* found = dlsym(RTLD_NEXT, name);
  if (found != NULL && found == dlvsym(RTLD_NEXT, name, "IBVERBS_1.0")) {
    found = dlvsym(RTLD_NEXT, name, version);
  }
  // RTLD_NEXT does not reach a plugin's libraries. The handle is kept, so the address stays good.
  const char* library = NULL;
  if (found == NULL && dl_iterate_phdr(find_verbs, &library)) {
    void* const handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    if (handle != NULL) found = dlvsym(handle, name, version);
  }
  dlerror();  // the program must not find our errors
  return found;
}

static int find_user_of_verbs(Module* module, size_t size, void* unused) {
  (void)size, (void)unused;
  return !is_verbs(module) && is_linked_to(module, "libibverbs") &&
         !is_linked_to(module, "verbs_register_driver");
}

bool verbs_is_loaded_by_handle(void) {
  const char* library = NULL;
  return dl_iterate_phdr(find_verbs, &library) && !dl_iterate_phdr(find_user_of_verbs, NULL);
}

typedef struct {
  uint64_t address, length;
  bool inside;
} Query;

static int check_program(Module* module, size_t size, void* data) {
  (void)size;
  Query* const query = data;
  query->inside = holds(module, query->address, query->length);
  return 1;  // the program comes first
}

bool is_static_data(uint64_t address, uint64_t length) {
  Query query = {address, length, false};
  dl_iterate_phdr(check_program, &query);
  return query.inside;
}

// It lets the command notice that the file has been rebuilt since.
static void record_build_id(Record* record, const Module* module) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const Elf64_Phdr* const segment = &module->dlpi_phdr[i];
    uint64_t at = module->dlpi_addr + segment->p_vaddr;
    const uint64_t end = at + segment->p_memsz;
    if (segment->p_type != PT_NOTE || !holds(module, at, segment->p_memsz)) continue;
    while (at + sizeof(Elf64_Nhdr) <= end) {
      const Elf64_Nhdr* const note = (const Elf64_Nhdr*)at;
      const uint64_t contents = at + sizeof *note + ((note->n_namesz + 3UL) & ~3UL);
      at = contents + ((note->n_descsz + 3UL) & ~3UL);
      if (note->n_type != NT_GNU_BUILD_ID || note->n_descsz > kLongestBuildId || at > end) continue;
      char hex[2 * kLongestBuildId + 1] = "";
      for (size_t digit = 0; digit < 2UL * note->n_descsz; ++digit) {
        const unsigned byte = ((const unsigned char*)contents)[digit / 2];
        hex[digit] = "0123456789abcdef"[digit % 2 == 0 ? byte >> 4 : byte & 15];
      }
      record_text(record, "build", hex);
      return;
    }
  }
}

typedef struct {
  uint64_t site, address;
  bool outside_verbs;  // this frame or an inner one
} Frame;

static int write_frame(Module* module, size_t size, void* data) {
  (void)size;
  Frame* const frame = data;
  if (!holds(module, frame->address, 1)) return 0;
  if (is_verbs(module) && !frame->outside_verbs) return 1;
  char buffer[1536], path[PATH_MAX] = "";
  Record record = record_start(buffer, sizeof buffer, "frame");
  record_hex(&record, "site", frame->site);
  record_hex(&record, "offset", frame->address - module->dlpi_addr);
  if (!frame->outside_verbs) record_number(&record, "linked", is_linked_to(module, "ibv_reg_"));
  frame->outside_verbs = true;
  record_build_id(&record, module);
  const char* name = module->dlpi_name;
  if (name[0] == '\0') {
    record_number(&record, "program", 1);
    syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1);
    name = path;
  } else if (name[0] != '/' && realpath(name, path) != NULL) {
    name = path;
  }
  record_text(&record, "module", name);
  journal_write(&record);
  return 1;
}

typedef struct {
  uint64_t returns[kDeepest];
  int depth;
  bool past_ours;
} Stack;

static _Unwind_Reason_Code add_frame(struct _Unwind_Context* context, void* data) {
  Stack* const stack = data;
  const uint64_t address = _Unwind_GetIP(context);
  if (stack->past_ours && address != 0) stack->returns[stack->depth++] = address;
  if (address == stack->returns[0]) stack->past_ours = true;
  return stack->depth < kDeepest ? _URC_NO_REASON : _URC_END_OF_STACK;
}

uint64_t record_site(void* caller) {
  Stack stack = {.returns = {(uint64_t)caller}, .depth = 1};
  _Unwind_Backtrace(add_frame, &stack);
  uint64_t site = 0;
  for (int i = 0; i < stack.depth; ++i) {
    site = (site ^ stack.returns[i]) * 0x9e3779b97f4a7c15;
    site ^= site >> 32;
  }
  if (!journal_is_first(site)) return site;
  Frame frame = {.site = site};
  for (int i = 0; i < stack.depth; ++i) {
    frame.address = stack.returns[i] - 1;  // inside the call, so that it has the call's line
    dl_iterate_phdr(write_frame, &frame);
  }
  return site;
}
