#!/usr/bin/env bash
# The installed library, as another project meets it.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/harness.sh"

prefix=$scratch/moved

# Moving it shows that nothing remembers where it was installed.
install_and_move() {
  # What cmake --install runs, less the manifest: the build folder may be another user's.
  sed '/^file(WRITE .*CMAKE_INSTALL_MANIFEST/,+1d' "$BUILD/cmake_install.cmake" >"$scratch/install.cmake"
  expect_exit 0 "$CMAKE" -DCMAKE_INSTALL_PREFIX="$scratch/installed" -P "$scratch/install.cmake"
  mv "$scratch/installed" "$prefix"
}

run_examples_in() {
  need_device auto
  expect_exit 0 "$1/acquire"
  expect_text out '^misses: (1, hits: 2|3, hits: 0)$'
  expect_exit 0 "$1/messages"
  expect_text out '^peers must forget rkey'
  expect_text out '^misses: (1, hits: 16|17, hits: 0)$'
}

test_the_installed_command_finds_its_library() {
  install_and_move
  expect_exit 0 env -u LD_LIBRARY_PATH ldd "$prefix/bin/rdmapin"
  expect_text out "librdmapin.* => $prefix/"
  need_device auto
  expect_exit 0 env -u LD_LIBRARY_PATH "$prefix/bin/rdmapin" try --json
  expect_json .verified
}

test_examples_build_through_cmake() {
  install_and_move
  expect_exit 0 "$CMAKE" -S "$SOURCE/examples" -B "$scratch/build" -G "$GENERATOR" \
    -Drdmapin_DIR="$prefix/$LIBDIR/cmake/rdmapin"
  expect_exit 0 "$CMAKE" --build "$scratch/build" --parallel 1
  run_examples_in "$scratch/build"
}

test_examples_build_through_pkg_config() {
  install_and_move
  export PKG_CONFIG_PATH=$prefix/$LIBDIR/pkgconfig
  expect_exit 0 pkg-config --exact-version "$VERSION" rdmapin
  local flags
  read -ra flags <<<"-Wall -Wextra -Wpedantic -Werror $(pkg-config --cflags --libs rdmapin)"
  expect_exit 0 "$CC" -std=c99 -o "$scratch/acquire" "$SOURCE/examples/acquire.c" "${flags[@]}"
  expect_exit 0 "$CXX" -std=c++20 -fno-exceptions -fno-rtti -o "$scratch/messages" \
    "$SOURCE/examples/messages.cpp" "${flags[@]}"
  LD_LIBRARY_PATH=$(pkg-config --variable libdir rdmapin) run_examples_in "$scratch"
}

test_exactly_the_declared_functions_are_exported_with_versions() {
  grep -ho '^RDMAPIN_API[^(]*' "$SOURCE"/include/rdmapin/*.h | grep -o 'rdmapin_[a-z_]*$' |
    sort >"$scratch/declared"
  [[ -s $scratch/declared ]] || fail "no declarations found"
  # The versions themselves are listed as absolute symbols.
  nm -D --defined-only "$LIBRARY" | awk '$2 != "A" { print $3 }' >"$scratch/out"
  if grep -Ev '^rdmapin_[a-z_]+@@?RDMAPIN_[0-9.]+$' "$scratch/out"; then
    fail "those are foreign or have no version"
  fi
  cut -d@ -f1 "$scratch/out" | sort -u | diff "$scratch/declared" - ||
    fail "declared (<) and exported (>) differ"
}

test_the_header_stops_a_32_bit_build() {
  # Freestanding, so that no 32-bit C library is needed.
  local compile=("$CC" -m32 -ffreestanding -fsyntax-only -I "$SOURCE/include" -x c)
  "${compile[@]}" /dev/null || skip "the compiler has no 32-bit target"
  expect_exit 1 "${compile[@]}" "$SOURCE/include/rdmapin/rdmapin.h"
  expect_text err 'rdmapin needs a 64-bit target'
}

"$1"
