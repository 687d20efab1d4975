#!/bin/bash
# The quick stage: copies the installed packages and adds the account, the units and the desktop.
# Runs as root in mount and PID namespaces of its own.
# Usage: configure.sh debian|ubuntu PACKAGES ROOTFS
set -euo pipefail
umask 022

distribution=$1 packages=$2 rootfs=$3
here=$(cd "$(dirname "$0")" && pwd)

inside() {
  env -i PATH=/usr/sbin:/usr/bin LC_ALL=C.UTF-8 /usr/sbin/chroot "$rootfs" "$@"
}

# Files under /usr and /opt are hard links shared with other images: replace them, never write to them.
copy_packages() {
  mkdir "$rootfs"
  find "$packages" -mindepth 1 -maxdepth 1 ! -name usr ! -name opt -exec cp --archive -t "$rootfs" {} +
  cp --archive --link -t "$rootfs" "$packages"/{usr,opt}
}

add_files() {
  # Git LFS has put its filter there.
  mv "$rootfs/etc/gitconfig" "$rootfs/tmp/gitconfig"
  cp --recursive --remove-destination "$here/files/." "$rootfs"
  cat "$rootfs/tmp/gitconfig" >>"$rootfs/etc/gitconfig"
  rm "$rootfs/tmp/gitconfig"
  ln -s /usr/local "$rootfs/root/.npm-global"
  ln -s /usr/bin/fdfind "$rootfs/usr/local/bin/fd"
  ln -s /etc/pols/npmrc "$rootfs/usr/local/lib/node_modules/npm/npmrc"
  mount --bind --read-only "$rootfs/usr" "$rootfs/usr"
  mount --bind --read-only "$rootfs/opt" "$rootfs/opt"
  mount --bind /dev "$rootfs/dev"
  mount -t proc proc "$rootfs/proc"
}

configure_system() {
  inside useradd --uid 1000 --create-home --shell /bin/bash --groups docker --password '*' user
  chmod 440 "$rootfs/etc/sudoers.d/pols"
  ln -sf /usr/share/zoneinfo/Etc/UTC "$rootfs/etc/localtime"
  ln -sf ../locale.conf "$rootfs/etc/default/locale"
  touch "$rootfs"/etc/{machine-id,resolv.conf}
  mkdir -p "$rootfs"/var/lib/{docker,containerd}
  mkdir -m 1777 "$rootfs/tmp/.X11-unix"
  # The first would delete the desktop's socket, the second refuse logins while the sandbox boots,
  # and the third empty /tmp, which a resumed sandbox keeps.
  for rules in x11 systemd-nologin tmp; do
    ln -s /dev/null "$rootfs/etc/tmpfiles.d/$rules.conf"
  done
}

configure_units() {
  local units=$rootfs/etc/systemd/system
  # Everything that a package enabled is either unwanted or starts on first use.
  rm -r "$units"/*.wants
  rm -f "$units/sshd.service"
  inside systemctl --quiet enable cron.service docker.socket pols-desktop.socket pols-guest.service \
    pols-docker-resume.service pols-window-manager.service pols-panel.service
  inside systemctl --quiet set-default multi-user.target
  # D-Bus and logind also start on first use.
  ln -s /dev/null "$units/multi-user.target.wants/dbus.service"
  ln -s /dev/null "$units/multi-user.target.wants/systemd-logind.service"

  local unit generator
  while read -r unit; do
    ln -s /dev/null "$units/$unit"
  done < <(grep '^[a-z]' "$here/masked-units.list")
  mkdir -p "$rootfs/etc/systemd/system-generators"
  for generator in debug getty gpt-auto hibernate-resume run ssh system-update tpm2; do
    ln -s /dev/null "$rootfs/etc/systemd/system-generators/systemd-$generator-generator"
  done
}

configure_programs() {
  cat "$here/xterm-defaults" >>"$rootfs/etc/X11/app-defaults/XTerm"

  local policies
  if [[ $distribution == debian ]]; then
    policies=$rootfs/etc/chromium/policies/managed
    rm "$rootfs"/etc/chromium.d/{apikeys,extensions}
    echo '. /etc/pols/browser.sh' >"$rootfs/etc/chromium.d/pols"
  else
    policies=$rootfs/etc/opt/chrome/policies/managed
  fi
  install -D -m 644 "$here/browser-policies.json" "$policies/pols.json"
}

# Chrome has no place for default flags, so a wrapper comes first on the PATH.
add_browser_commands() {
  local icon=$rootfs/usr/local/share/pols/browser.png name
  if [[ $distribution == debian ]]; then
    ln -s /usr/share/icons/hicolor/128x128/apps/chromium.png "$icon"
  else
    ln -s /opt/google/chrome/product_logo_128.png "$icon"
    install "$here/google-chrome" "$rootfs/usr/local/bin"
    for name in google-chrome-stable x-www-browser; do
      ln -s google-chrome "$rootfs/usr/local/bin/$name"
    done
  fi
}

copy_packages
mkdir -p "$rootfs/usr/local/share/pols"
add_browser_commands
add_files
configure_system
configure_units
configure_programs
