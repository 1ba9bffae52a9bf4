// Call sites are recorded as module and offset. The command finds their names afterwards.
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <unwind.h>

#include "preload.h"

enum { kDeepest = 24, kLongestBuildId = 32 };

int for_each_module(int (*visit)(Module*, size_t, void*), void* data) {
  hold_off_forks();
  const int result = dl_iterate_phdr(visit, data);
  allow_forks();
  return result;
}

bool is_verbs(const Module* module) {
  return strncmp(basename(module->dlpi_name), "libibverbs", strlen("libibverbs")) == 0;
}

bool module_holds(const Module* module, uint64_t address, uint64_t length) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const Elf64_Phdr* const segment = &module->dlpi_phdr[i];
    const uint64_t offset = address - module->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) {
      return length <= segment->p_memsz - offset;
    }
  }
  return false;
}

static uint64_t dynamic_value(const Module* module, int64_t tag) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    if (module->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
    const Elf64_Dyn* entry = (const Elf64_Dyn*)(module->dlpi_addr + module->dlpi_phdr[i].p_vaddr);
    for (; entry->d_tag != DT_NULL; ++entry) {
      if (entry->d_tag == tag) return entry->d_un.d_val;
    }
  }
  return 0;
}

const void* dynamic_table(const Module* module, int64_t tag) {
  uint64_t table = dynamic_value(module, tag);
  if (table == 0) return NULL;
  // The loader relocates this address on some machines only, and never the vDSO's.
  if (table < module->dlpi_addr) table += module->dlpi_addr;
  return module_holds(module, table, 1) ? (const void*)table : NULL;
}

// Whether a symbol or library that the module is linked to starts so. A name that it only hands to
// dlopen or dlsym is not in this table.
static bool is_linked_to(const Module* module, const char* prefix) {
  const char* const table = dynamic_table(module, DT_STRTAB);
  const uint64_t size = dynamic_value(module, DT_STRSZ);
  if (table == NULL || !module_holds(module, (uint64_t)table, size)) return false;
  const char* const end = table + size;
  for (const char* name = table; name < end; name += strlen(name) + 1) {
    if (strncmp(name, prefix, strlen(prefix)) == 0) return true;
  }
  return false;
}

static int find_verbs(Module* module, size_t size, void* name) {
  (void)size;
  if (is_verbs(module)) *(const char**)name = module->dlpi_name;
  return is_verbs(module);
}

const char* path_of_verbs(void) {
  const char* path = NULL;
  for_each_module(find_verbs, &path);
  return path;
}

static int find_user_of_verbs(Module* module, size_t size, void* unused) {
  (void)size, (void)unused;
  return !is_verbs(module) && is_linked_to(module, "libibverbs") &&
         !is_linked_to(module, "verbs_register_driver");
}

bool verbs_is_loaded_by_handle(void) {
  return path_of_verbs() != NULL && !for_each_module(find_user_of_verbs, NULL);
}

bool is_static_data(uint64_t address, uint64_t length) {
  const uint64_t headers = getauxval(AT_PHDR);
  Module program = {.dlpi_phdr = (const Elf64_Phdr*)headers,
                    .dlpi_phnum = (Elf64_Half)getauxval(AT_PHNUM)};
  for (int i = 0; i < program.dlpi_phnum; ++i) {
    const Elf64_Phdr* const segment = &program.dlpi_phdr[i];
    if (segment->p_type == PT_PHDR) program.dlpi_addr = headers - segment->p_vaddr;
  }
  return module_holds(&program, address, length);
}

// It lets the command notice that the file has been rebuilt since.
static void record_build_id(Record* record, const Module* module) {
  for (int i = 0; i < module->dlpi_phnum; ++i) {
    const Elf64_Phdr* const segment = &module->dlpi_phdr[i];
    uint64_t at = module->dlpi_addr + segment->p_vaddr;
    const uint64_t end = at + segment->p_memsz;
    if (segment->p_type != PT_NOTE || !module_holds(module, at, segment->p_memsz)) continue;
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
  if (!module_holds(module, frame->address, 1)) return 0;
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
  hold_off_forks();  // before glibc 2.35 or GCC 12, the unwinder lists the modules
  _Unwind_Backtrace(add_frame, &stack);
  allow_forks();
  uint64_t site = 0;
  for (int i = 0; i < stack.depth; ++i) {
    site = (site ^ stack.returns[i]) * 0x9e3779b97f4a7c15;
    site ^= site >> 32;
  }
  if (!journal_is_first(site)) return site;
  Frame frame = {.site = site};
  for (int i = 0; i < stack.depth; ++i) {
    frame.address = stack.returns[i] - 1;  // inside the call, so that it has the call's line
    for_each_module(write_frame, &frame);
  }
  return site;
}
