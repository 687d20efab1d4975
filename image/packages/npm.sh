# shellcheck shell=bash
# Runs npm on the image's own Node.js, with the host's registry, proxy and CA settings.
# The host needs no Node.js. Its settings are copied to a tmpfs, so none of them stays in the image.

host_settings=/run/host-settings

# Copies a file of the host to the same path under $host_settings, and prints its path in the image.
# Usage: copy_host_file ROOTFS FILE
copy_host_file() {
  local file
  file=$(realpath --canonicalize-missing "${2/#\~/$HOME}")
  [[ ! -f $file ]] || install -D --mode 600 "$file" "$1$host_settings$file"
  echo "$host_settings$file"
}

# Prints the host's global and user settings, and then those in its environment: the last one wins.
host_npmrc() {
  local global=${npm_config_globalconfig:-${NPM_CONFIG_GLOBALCONFIG:-}} files=() file node
  if [[ -n $global ]]; then
    files=("$global")
  else
    files=(/etc/npmrc /usr/etc/npmrc /usr/local/etc/npmrc)
    ! node=$(command -v node) || files+=("$(realpath "$node" | sed 's|/bin/[^/]*$||')/etc/npmrc")
  fi
  for file in "${files[@]}" "${npm_config_userconfig:-${NPM_CONFIG_USERCONFIG:-$HOME/.npmrc}}"; do
    [[ ! -f $file ]] || printf '%s\n' "$(<"$file")"
  done
  file=${npm_config_cafile:-${NPM_CONFIG_CAFILE:-}}
  [[ -z $file ]] || echo "cafile=$file"
}

# Writes npmrc and ca.pem to $host_settings, with the files that the settings name.
# Usage: copy_host_settings ROOTFS
copy_host_settings() {
  local line file names_a_file='^([^=;#]*(cafile|certfile|keyfile)) *= *"?([^"]+)"? *$'
  host_npmrc | tr -d '\r' | while IFS= read -r line; do
    if [[ $line =~ $names_a_file ]]; then
      line=${BASH_REMATCH[1]}=$(copy_host_file "$1" "${BASH_REMATCH[3]}")
    fi
    printf '%s\n' "$line"
  done >"$1$host_settings/npmrc"
  for file in /etc/ssl/certs/ca-certificates.crt "${SSL_CERT_FILE:-}" "${NODE_EXTRA_CA_CERTS:-}"; do
    [[ ! -f $file ]] || printf '%s\n' "$(<"$file")"
  done >"$1$host_settings/ca.pem"
}

# The environment is kept for its proxies and for the variables that an npmrc refers to, less its paths.
# No package's script runs with it.
# Usage: npm_install ROOTFS NPM PACKAGE...
npm_install() {
  env --unset={npm_config_{cafile,globalconfig},NPM_CONFIG_{CAFILE,GLOBALCONFIG},NODE_{OPTIONS,PATH}} \
    --unset={SSL_CERT_{FILE,DIR},OPENSSL_CONF,LD_{PRELOAD,LIBRARY_PATH},TMPDIR} \
    PATH=/usr/local/bin:/usr/bin HOME=/root NODE_EXTRA_CA_CERTS=$host_settings/ca.pem \
    /usr/sbin/chroot "$1" node "$2" install --global --prefix /usr/local --cache /tmp/npm-cache \
    --userconfig $host_settings/npmrc --ignore-scripts --include=optional \
    --no-audit --no-fund --no-update-notifier "${@:3}"
}

# Installs the first package, which is npm, with the distribution's npm, and the others with that one.
# The distribution's npm is some 350 packages, so those in ROOTFS/var/tmp/npm-debs are only unpacked.
# Usage: install_from_npm ROOTFS PACKAGE...
install_from_npm() {
  local root=$1 unpacked=$1/tmp/npm-unpacked deb
  mkdir -p "$root$host_settings" "$unpacked/usr/share"
  mount -t tmpfs -o mode=700 tmpfs "$root$host_settings"
  copy_host_settings "$root"
  [[ ! -f /etc/hosts ]] || cp /etc/hosts "$root/etc"

  cp --archive "$root/usr/share/nodejs" "$unpacked/usr/share"
  for deb in "$root"/var/tmp/npm-debs/{npm_,node-}*.deb; do
    chroot "$root" dpkg-deb --extract "${deb#"$root"}" "${unpacked#"$root"}"
  done
  mount --bind "$unpacked/usr/share/nodejs" "$root/usr/share/nodejs"
  npm_install "$root" /usr/share/nodejs/npm/bin/npm-cli.js "$2"
  umount "$root/usr/share/nodejs"
  # An npm hands its built-in settings on to the one that it installs.
  rm -f "$root/usr/local/lib/node_modules/npm/npmrc"

  npm_install "$root" /usr/local/bin/npm "${@:3}"
  umount "$root$host_settings"
}
