#!/bin/bash
# The slow stage: installs every package into a new root file system.
# Runs as root in mount and PID namespaces of its own.
# Usage: install.sh debian|ubuntu ROOTFS DOWNLOADS
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8

distribution=$1 rootfs=$2 downloads=$3
here=$(cd "$(dirname "$0")" && pwd)
architecture=$(dpkg --print-architecture)
# shellcheck source=SCRIPTDIR/apt.sh
. "$here/apt.sh"
# shellcheck source=SCRIPTDIR/npm.sh
. "$here/npm.sh"

# The newest npm and corepack that run on both flavours' Node.js. npm comes first.
node_packages=(npm@10 corepack@0.33 @anthropic-ai/claude-code @openai/codex)

case $distribution in
  debian) suite=trixie ;;
  ubuntu) suite=noble ;;
esac

inside() {
  env -i PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LC_ALL=C.UTF-8 \
    DEBIAN_FRONTEND=noninteractive /usr/sbin/chroot "$rootfs" "$@"
}

install_system_packages() {
  local packages
  read -ra packages <<<"$(grep -hv '^#' "$here/common.list" "$here/$distribution.list" | xargs)"
  # Ubuntu's base system lacks it.
  packages+=(apt)

  local work=${rootfs%/*}
  mkdir -p "$work/debs" "$downloads/debs/partial"
  mount --bind "$downloads/debs" "$work/debs"
  prepare_apt "$distribution" "$work"

  local extra=()
  if [[ $distribution == ubuntu ]]; then
    echo "::step 0 1 Downloading Google Chrome"
    curl --fail --silent --show-error --location --output "$downloads/debs/chrome.download" \
      "https://dl.google.com/linux/direct/google-chrome-stable_current_$architecture.deb"
    # shellcheck disable=SC2016 # mmdebstrap gives its hooks the root as $1.
    extra=(--customize-hook='
      echo repo_add_once=false >"$1/etc/default/google-chrome" &&
      mv "$1/var/cache/apt/archives/chrome.download" "$1/tmp/chrome.deb" &&
      chroot "$1" apt-get install --yes --no-install-recommends /tmp/chrome.deb')
  fi

  echo "::step 1 6 Installing the base system"
  # shellcheck disable=SC2016 # As above.
  mmdebstrap --verbose --mode=root --variant=minbase --architectures="$architecture" \
    --aptopt="$view/apt.conf" --dpkgopt="$view/dpkg.cfg" --include="${packages[*]}" \
    --essential-hook='echo "::step 6 80 Installing packages"' \
    --essential-hook="mount --bind $view/debs \"\$1/var/cache/apt/archives\"" \
    "${extra[@]}" \
    --customize-hook='mkdir -p "$1/var/tmp/npm-debs/partial" && chroot "$1" apt-get -qq install --download-only \
      --no-install-recommends -o Dir::Cache::Archives=/var/tmp/npm-debs npm' \
    --customize-hook='chroot "$1" apt-get -qq autoclean' \
    --customize-hook='umount "$1/var/cache/apt/archives"' \
    "$suite" "$view/${rootfs##*/}" "$view/build.sources"
  umount --recursive "$view"
  umount "$work/debs"
  rm -r "$work"/{debs,keys.asc,build.sources,apt.conf,dpkg.cfg}
}

install_node_packages() {
  echo "::step 80 88 Installing npm, Claude Code and Codex"
  mount -t proc proc "$rootfs/proc"
  install_from_npm "$rootfs" "${node_packages[@]}"
  inside npm rebuild --global --prefix /usr/local --offline --no-update-notifier @anthropic-ai/claude-code
  # npm passes over a native part that it could not fetch; running the programs does not.
  inside claude --version
  inside codex --version
  umount "$rootfs/proc"
}

write_manifest() {
  mkdir -p "$rootfs/etc/pols"
  # shellcheck disable=SC2016 # The variables are dpkg's, jq's and the inner shell's.
  inside bash -euo pipefail -c '
    . /etc/os-release
    dpkg-query --show --showformat "{\"\${Package}\": \"\${Version}\"}" | jq --slurp add >/tmp/deb
    shopt -s nullglob
    jq --slurp "map({(.name): .version}) | add" /usr/local/lib/node_modules/{,@*/}*/package.json >/tmp/npm
    jq --null-input --arg os "$PRETTY_NAME" --arg architecture "$(dpkg --print-architecture)" \
      --slurpfile deb /tmp/deb --slurpfile npm /tmp/npm \
      "{os: \$os, architecture: \$architecture, built_at: (now | todate), npm: \$npm[0], deb: \$deb[0]}"
  ' >"$rootfs/etc/pols/image-manifest.json"
}

install_system_packages
install_node_packages
echo "::step 88 90 Cleaning up"
write_manifest
forget_the_host "$distribution" "$rootfs"
rm -rf "$rootfs"/root/.{npm,claude,claude.json,codex,cache}
