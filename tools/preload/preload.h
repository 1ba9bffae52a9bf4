// The library that `rdmapin trace` preloads. It is C and needs only libc, so that it brings no
// C++ runtime into a program that has its own. docs/trace.md describes the records that it writes.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ibv_pd;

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

// What the program would have called without us, or null.
void* find_real(const char* name, const char* version);
// Identifies the stack from `caller` outwards, and records it when it is new.
uint64_t record_site(void* caller);
bool is_static_data(uint64_t address, uint64_t length);
// libibverbs is loaded, and nothing but its own providers is linked to it.
bool verbs_is_loaded_by_handle(void);

// memory.c: what the kernel says of a range. None of it touches the memory.

bool first_page_is_absent(uint64_t address);
void record_backing(Record* record, uint64_t address, uint64_t length);
uint64_t pinned_bytes(void);
void forget_parents_mappings(void);

// diagnosis.c

// Asks librdmapin why a registration has just failed.
void record_diagnosis(Record* record, struct ibv_pd* pd, const void* real_reg_mr, uint64_t address,
                      uint64_t length, unsigned access, int error);
