#!/bin/bash
# Makes what virtual machines run on, from Debian 13's packages, so that it is the same on every host.
# Runs as root in mount and PID namespaces of its own.
# Usage: build.sh RECIPE KIT
#
# KIT becomes all that QEMU can see: its own files, and these.
#   kernel        the guest's
#   modules.ext4  the guest's /lib/modules
#   initrd.cpio   BusyBox, and the modules that a boot needs, numbered in the order to load them
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8

recipe=$1 rootfs=$2 work=$PWD/work
# shellcheck source=SCRIPTDIR/../packages/apt.sh
. "$recipe/packages/apt.sh"
architecture=$(dpkg --print-architecture)
boot_modules=(virtio_mmio virtio_blk virtio_net virtio_balloon virtio-rng crc32c_generic overlay)
case $architecture in
  amd64) qemu=qemu-system-x86 boot_modules+=(pvpanic-mmio) ;;
  # Debian builds no pvpanic driver for arm64.
  arm64) qemu='qemu-system-arm' ;;
  *) echo "pols has no virtual machines for $architecture" && exit 1 ;;
esac

unpack_packages() {
  echo "::step 0 80 Downloading QEMU and the kernel"
  prepare_apt debian "$work"
  mmdebstrap --verbose --mode=root --variant=extract --aptopt="$view/apt.conf" \
    --include="base-files,busybox-static,kmod,linux-image-cloud-$architecture,$qemu" \
    trixie "$view/rootfs" "$view/build.sources"
  umount "$view"
  mv "$work/rootfs" "$rootfs"
  find "$rootfs" -type f -perm /6000 -exec chmod ug-s {} +
}

# The guest's /lib/modules. The kernel runs the modprobe on it, since images have none.
make_modules_disk() {
  echo "::step 80 95 Preparing the kernel's modules"
  local modules=$rootfs/usr/lib/modules
  find "$modules" -name '*.ko.xz' -exec xz --decompress {} +
  chroot "$rootfs" /usr/sbin/depmod "$release"
  cp "$rootfs/usr/bin/busybox" "$modules/modprobe"
  truncate --size 512M "$rootfs/modules.ext4"
  mkfs.ext4 -q -b 4096 -O ^has_journal -d "$modules" "$rootfs/modules.ext4"
}

make_initrd() {
  local initrd=$work/initrd number=100 action path
  mkdir -p "$initrd/modules"
  cp "$rootfs/usr/bin/busybox" "$initrd"
  chroot "$rootfs" /usr/sbin/modprobe --set-version "$release" --show-depends --all "${boot_modules[@]}" |
    awk '!seen[$0]++' | while read -r action path _; do
    [[ $action != insmod ]] || cp "$rootfs/usr${path#/usr}" "$initrd/modules/$((number++))-${path##*/}"
  done
  (cd "$initrd" && find . -mindepth 1 | ./busybox cpio -o -H newc >"$rootfs/initrd.cpio")
}

mkdir -p "$work"
unpack_packages
kernel=("$rootfs"/boot/vmlinuz-*)
release=${kernel[0]##*/vmlinuz-}
mv "${kernel[0]}" "$rootfs/kernel"
make_modules_disk
make_initrd
rm -r "${rootfs:?}"/{boot,usr/lib/modules,usr/share/{locale,man},var}
# It is mounted read-only, so these must exist.
mkdir -p "$rootfs"/{dev,proc,sys}
