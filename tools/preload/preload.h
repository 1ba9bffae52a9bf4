// The library that `rdmapin trace` preloads. It is C and needs only libc, so that it brings no
// C++ runtime into a program that has its own. docs/trace.md describes the records that it writes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ibv_pd;
typedef struct dl_phdr_info Module;

// fork_gate.c

// These go around whatever may take the lock of dl_iterate_phdr, and may nest.
void hold_off_forks(void);
void allow_forks(void);
bool is_forked_child(void);

// held_file.c

typedef struct {
  const char* path;
  int flags;
  int mark;  // a signal number, of this file alone
  _Atomic int number;
} HeldFile;

// Opens it, with these flags too, unless it is still open. Negative on failure.
int held_descriptor(HeldFile* file, int flags);
void let_go(HeldFile* file);

// journal.c: this process's trace file.

// A record being put together. What does not fit is left out.
typedef struct {
  char* text;
  size_t capacity, length;
} Record;

// Nanoseconds on the monotonic clock.
uint64_t now(void);
void nap(void);
bool journal_is_wanted(void);
bool journal_exists(void);
// Makes the file if this process has none yet. False if nothing can be recorded.
bool journal_open(void);
// True once for each key in a file.
bool journal_is_first(uint64_t key);
void journal_write(Record* record);

Record record_start(char* buffer, size_t capacity, const char* kind);
void record_number(Record* record, const char* name, uint64_t value);
void record_hex(Record* record, const char* name, uint64_t value);
void record_text(Record* record, const char* name, const char* value);

// modules.c: the program and its libraries.

// dl_iterate_phdr, out of the way of forks.
int for_each_module(int (*visit)(Module*, size_t, void*), void* data);
bool is_verbs(const Module* module);
bool module_holds(const Module* module, uint64_t address, uint64_t length);
// What an entry of the dynamic section points to, or null.
const void* dynamic_table(const Module* module, int64_t tag);
// Null unless libibverbs is loaded.
const char* path_of_verbs(void);
// Identifies the stack from `caller` outwards, and records it when it is new.
uint64_t record_site(void* caller);
bool is_static_data(uint64_t address, uint64_t length);
// libibverbs is loaded, and nothing but its own providers is linked to it.
bool verbs_is_loaded_by_handle(void);

// real_functions.c

typedef struct {
  const char *name, *version;
  void* _Atomic address;  // from the loader, and good for ever
  // Under the lock of dl_iterate_phdr: from libibverbs' tables, after so many loads and unloads.
  void* in_verbs;
  uint64_t changes;
} RealFunction;

// What the program would have called without us, or null.
void* find_real(RealFunction* function);
void find_real_at_start(RealFunction* functions, size_t count);

// memory.c: what the kernel says of a range. None of it touches the memory.

bool first_page_is_absent(uint64_t address);
void record_backing(Record* record, uint64_t address, uint64_t length);
uint64_t pinned_bytes(void);
void forget_parents_mappings(void);

// diagnosis.c

// Asks librdmapin why a registration has just failed.
void record_diagnosis(Record* record, struct ibv_pd* pd, const void* real_reg_mr, uint64_t address,
                      uint64_t length, unsigned access, int error);
