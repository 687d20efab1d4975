#!/bin/bash
# Makes the OCI archive of a sandbox's Pod or of the server: Debian 13, and pols-server in a layer of its own.
# Runs as root in a scratch folder and a mount namespace of its own.
# POLS_OCI_BASE_CACHE may name a folder in which to keep the Debian layer.
# Usage: build.sh RECIPE SERVER_BINARY OUTPUT_TAR NAME_AND_TAG pod|server
set -euo pipefail
umask 022
export LC_ALL=C.UTF-8

fail() { echo "$*" >&2 && exit 1; }

(($# == 5)) || fail "usage: build.sh RECIPE SERVER_BINARY OUTPUT_TAR NAME_AND_TAG pod|server"
recipe=$1 binary=$2 output=$3 name=$4 role=$5
# shellcheck source=SCRIPTDIR/../packages/apt.sh
. "$recipe/packages/apt.sh"
[[ -f $binary ]] || fail "$binary is not a file"
word='[a-z0-9]+([._-]+[a-z0-9]+)*'
[[ $name =~ ^($word(:[0-9]+)?/)?$word(/$word)*:[A-Za-z0-9_][A-Za-z0-9_.-]*$ ]] ||
  fail "$name is not an image's name and tag, such as registry.example.com/pols-$role:1"

architecture=$(dpkg --print-architecture)
packages=(ca-certificates catatonit e2fsprogs iproute2 lxcfs nftables runc tar util-linux xfsprogs)
case $role in
  pod) arguments='["pod"]' ;;
  server) arguments='[]' packages+=(bubblewrap curl gpg mmdebstrap skopeo umoci xz-utils) ;;
  *) fail "the role is pod or server, not $role" ;;
esac

work=$(mktemp --directory "$PWD/oci.XXXXXX")
trap 'rm -rf --one-file-system "$work"' EXIT
blobs=$work/layout/blobs/sha256
mkdir -p "$blobs"

install_packages() {
  mkdir "$work/apt"
  prepare_apt debian "$work/apt"
  mmdebstrap --verbose --mode=root --variant=minbase --aptopt="$view/apt.conf" --dpkgopt="$view/dpkg.cfg" \
    --include="${packages[*]}" trixie "$view/rootfs" "$view/build.sources"
  umount --recursive "$view"
  mv "$work/apt/rootfs" "$work/rootfs"
}

# Keeps its input in FOLDER under its digest, and prints that path. OpenSSL's hash is the faster by far.
store() {
  local digest hash=(sha256sum)
  ! command -v openssl >/dev/null || hash=(openssl dgst -sha256 -r)
  digest=$(tee "$1/partial" | "${hash[@]}") || return
  mv "$1/partial" "$1/${digest%% *}" && echo "$1/${digest%% *}"
}

# The fields of a blob's descriptor.
describe() {
  printf '"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d' \
    "$1" "${2##*/}" "$(stat --dereference --format %s "$2")"
}

make_base() {
  echo "::step 0 90 Installing packages"
  install_packages
  forget_the_host debian "$work/rootfs"
  rm -rf "$1.partial"
  mkdir "$1.partial"
  tar --create --numeric-owner --xattrs --xattrs-include=security.capability --sort=name \
    --directory "$work/rootfs" . | store "$1.partial" >/dev/null
  mv "$1.partial" "$1"
}

# containerd finds an imported image only under the long form of its name.
long_name() {
  if [[ $name != */* ]]; then
    echo "docker.io/library/$name"
  elif [[ ${name%%/*} != @(*[.:]*|localhost) ]]; then
    echo "docker.io/$name"
  else
    echo "$name"
  fi
}

bases=$(realpath --canonicalize-missing "${POLS_OCI_BASE_CACHE:-$work/bases}")
mkdir -p "$bases"
exec 9>"$bases/$role.lock"
flock 9
# The week is part of the key, so that an export is never long behind on updates.
inputs=$({ cat "$0" "$recipe"/packages/{apt.sh,debian.asc,debian.sources} && date +%G%V; } | sha256sum)
base=$bases/$role-$architecture-${inputs:0:16}
if [[ ! -d $base ]]; then
  rm -rf "${bases:?}/$role-$architecture"-*
  make_base "$base"
fi
base_layer=$(echo "$base"/*)
ln --symbolic "$base_layer" "$blobs"

# The layers are left uncompressed, which is quickest to make and to import. A push compresses them.
echo "::step 90 100 Adding pols-server"
mkdir -p "$work/top/usr/bin"
ln --symbolic "$(realpath "$binary")" "$work/top/usr/bin/pols-server"
top_layer=$(tar --create --dereference --numeric-owner --owner=0 --group=0 --mode=755 --mtime=@0 \
  --directory "$work/top" usr | store "$blobs")

config=$(
  store "$blobs" <<END
{
  "created": "$(date --utc --reference "$binary" +%FT%TZ)",
  "architecture": "$architecture",
  "os": "linux",
  "config": {
    "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "POLS_OWNS_CONTAINER=1"],
    "Entrypoint": ["/usr/bin/catatonit", "--", "/usr/bin/pols-server"],
    "Cmd": $arguments
  },
  "rootfs": {"type": "layers", "diff_ids": ["sha256:${base_layer##*/}", "sha256:${top_layer##*/}"]}
}
END
)
manifest=$(
  store "$blobs" <<END
{
  "schemaVersion": 2,
  "mediaType": "application/vnd.oci.image.manifest.v1+json",
  "config": {$(describe config.v1+json "$config")},
  "layers": [{$(describe layer.v1.tar "$base_layer")}, {$(describe layer.v1.tar "$top_layer")}]
}
END
)
cat >"$work/layout/index.json" <<END
{
  "schemaVersion": 2,
  "manifests": [{
    $(describe manifest.v1+json "$manifest"),
    "annotations": {"io.containerd.image.name": "$(long_name)", "org.opencontainers.image.ref.name": "$(long_name)"}
  }]
}
END
echo '{"imageLayoutVersion": "1.0.0"}' >"$work/layout/oci-layout"
tar --create --dereference --numeric-owner --file - --directory "$work/layout" oci-layout index.json blobs >"$output"
