#!/bin/sh
# Installs a release of freshcred, once its checksum is right.
set -eu

# packaging/index fills this in.
published=

usage="usage: install.sh [--url URL] [--prefix DIR] [--sha256 DIGEST]
  --url     the folder of a release, which holds SHA256SUMS
  --prefix  where bin/ and share/ go (default: ~/.local)
  --sha256  the archive's checksum, if you have it from elsewhere"

fail() {
  printf 'install.sh: %s\nhint: %s\n' "$1" "$2" >&2
  exit 1
}

has() {
  command -v "$1" >/dev/null
}

download() {
  curl --fail --silent --show-error --location --proto-redir =https --connect-timeout 30 \
    --max-time 600 --output "$work/$1" "$url/$1" ||
    fail "cannot download $url/$1" "check the network, and that --url names a release"
}

digest() {
  if has sha256sum; then sha256sum; else shasum -a 256; fi <"$1" | cut -c 1-64
}

# The end of an archive's name for this machine, as a regular expression.
platform() {
  case $(uname -m) in
    arm64) processor=aarch64 ;;
    *) processor=$(uname -m) ;;
  esac
  case $(uname -s) in
    Darwin) echo "$processor-apple-darwin" ;;
    MINGW* | MSYS*) echo "$processor-pc-windows-msvc" ;;
    *) echo "$processor-unknown-$(uname -s | tr '[:upper:]' '[:lower:]')-(gnu|musl)" ;;
  esac
}

install_tree() {
  (cd "$1" && find bin share -type f) | while IFS= read -r file; do
    # By rename, so that a program which is running, or about to, never meets half a file.
    mkdir -p "$prefix/${file%/*}" && cp "$1/$file" "$prefix/$file.new" &&
      mv -f "$prefix/$file.new" "$prefix/$file" || exit 1
  done
}

main() {
  url=$published prefix=${HOME:+$HOME/.local} pinned=
  while [ $# -gt 0 ]; do
    case $1:$# in
      -h:* | --help:*) echo "$usage" && return ;;
      --url:1 | --prefix:1 | --sha256:1) fail "$1 needs a value" "$usage" ;;
      --url:*) url=${2%/} ;;
      --prefix:*) prefix=$2 ;;
      --sha256:*) pinned=$2 ;;
      *) fail "unknown argument $1" "$usage" ;;
    esac
    shift 2
  done
  [ -n "$url" ] || fail "this copy does not know where releases are" "pass --url"
  [ -n "$prefix" ] || fail "there is no folder to install in" "pass --prefix"
  printf '%s\n' "$url" | grep -Eq '^(https://|http://(127\.0\.0\.1|localhost)(:[0-9]+)?(/|$))' ||
    fail "$url does not use TLS" "use an https address"
  has curl || fail "there is no curl" "install it"
  has sha256sum || has shasum || fail "there is no sha256sum or shasum" "install one"

  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  trap 'exit 1' HUP INT TERM
  download SHA256SUMS
  # The last, since musl comes after gnu.
  line=$(grep -E "^[0-9a-f]{64}  freshcred-[0-9A-Za-z.+-]+-$(platform)\\.tar\\.gz\$" "$work/SHA256SUMS" | tail -n 1)
  [ -n "$line" ] || fail "this release has no archive for $(uname -sm)" "build it with cargo install"
  archive=${line##* }
  download "$archive"
  [ "$(digest "$work/$archive")" = "${pinned:-${line%% *}}" ] ||
    fail "the checksum of $archive is wrong, so nothing is installed" "try again; if it stays wrong, do not use this copy"

  tar -xzf "$work/$archive" -C "$work"
  install_tree "$work/${archive%.tar.gz}" || fail "cannot write to $prefix" "choose another --prefix"
  echo "installed ${archive%.tar.gz} in $prefix"
  case :$PATH: in
    *:"$prefix/bin":*) ;;
    *) echo "add $prefix/bin to PATH" ;;
  esac
}

# Last, so that half a download of this script does nothing.
main "$@"
