# shellcheck shell=bash
# Fetches a kernel from a newer Debian suite than the host's. apt works in folders of its own, so
# the host's sources, lists and packages stay as they are.

backports_suite=trixie-backports
backports_keyring=/usr/share/keyrings/debian-archive-keyring.gpg

# The mirror from which the host takes Debian's main archive.
debian_mirror() {
  # shellcheck disable=SC2016  # apt expands these
  apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | head -n 1
}

# use_backports FOLDER: sets `backports_config`, which points apt at that suite alone.
use_backports() {
  local mirror
  mirror=$(debian_mirror)
  [[ -n $mirror ]] || die "apt knows no Debian mirror; run apt-get update and try again"
  mkdir -p "$1"/{lists/partial,cache,no-sources}
  touch "$1/status"
  echo "deb [arch=amd64 signed-by=$backports_keyring] $mirror $backports_suite main" >"$1/sources.list"
  # Read last, so that the host's proxy settings hold and its hooks do not run.
  cat >"$1/apt.conf" <<END
Dir::Etc::SourceList "$1/sources.list";
Dir::Etc::SourceParts "$1/no-sources";
Dir::State::Lists "$1/lists";
Dir::State::Status "$1/status";
Dir::Cache "$1/cache";
Acquire::Languages "none";
APT::Sandbox::User "root";
#clear APT::Update;
END
  backports_config=$1/apt.conf
  apt-get -c "$backports_config" -qq --error-on=any update ||
    die "the Debian mirror does not serve $backports_suite with a signature that apt accepts"
}

# newest_kernel_packages: the current kernel, whose image and modules may be packages of their own.
newest_kernel_packages() {
  local apt=(apt-cache -c "$backports_config" depends --important) image
  image=$("${apt[@]}" linux-image-amd64 | grep -oE 'linux-image-[0-9][^ >]*' | head -n 1) || return
  echo "$image"
  "${apt[@]}" "$image" | grep -oE 'linux-(binary|modules)-[0-9][^ >]*' | sort -u || true
}

# download_newest_kernel FOLDER
download_newest_kernel() {
  local packages
  use_backports "$1/apt"
  mapfile -t packages < <(newest_kernel_packages)
  ((${#packages[@]})) || die "$backports_suite offers no amd64 kernel"
  say "Making the guest image from ${packages[0]}"
  (cd "$1" && apt-get -c "$backports_config" -qq download "${packages[@]}") ||
    die "could not download ${packages[0]} from $backports_suite"
}
