#!/usr/bin/env bash
# rdmapin inside another CMake project. scripts/package --check runs this.
# shellcheck source-path=SCRIPTDIR
source "$(dirname "$0")/../cli/harness.sh"

# A repository of the files as they are now, committed or not.
publish() {
  # A git hook's variables would point these commands at the real repository.
  unset "${!GIT_@}"
  git init -q -b main "$1"
  git -C "$SOURCE" ls-files -z --cached --others --exclude-standard |
    tar -C "$SOURCE" --null --ignore-failed-read -cT - | tar -xC "$1"
  git -C "$1" add .
  git -C "$1" -c user.name=test -c user.email= -c commit.gpgsign=false commit -qm Snapshot
}

test_fetch_content_builds_the_library_alone() {
  cd "$scratch"
  publish repository
  cp -r "$SOURCE/tests/package/parent" "$SOURCE/examples/acquire.c" .
  mv acquire.c parent
  # With no build type, nothing is optimized.
  expect_exit 0 env -u CFLAGS -u CXXFLAGS -u CMAKE_BUILD_TYPE cmake -S parent -B build -G Ninja \
    "-DRDMAPIN_URL=file://$scratch/repository" -DCMAKE_EXPORT_COMPILE_COMMANDS=ON
  ! grep -Ei '^(CLI11|nlohmann_json|GTest|Java|JNI)_' build/CMakeCache.txt ||
    fail "it looked for those"
  expect_exit 0 jq -r '.[] | select(.file | endswith("/parent/acquire.c")) | .command' \
    build/compile_commands.json
  expect_text out '^[^ ]+ +-I[^ ]*/rdmapin-src/include +-o '

  expect_exit 0 cmake --build build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}"
  ! grep -E '\] (Linking|Generating)' out | grep -Ev ' (acquire|.*/librdmapin\.so[.0-9]*)$' ||
    fail "it built those too"
  need_device auto
  expect_exit 0 build/acquire
  expect_text out '^misses: (1, hits: 2|3, hits: 0)$'
}

"$1"
