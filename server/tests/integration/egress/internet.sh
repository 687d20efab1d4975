#!/bin/bash
# Gives the caller's new network and mount namespaces an internet: one link, to a namespace that holds
# the servers of internet.py. It runs in the folder that is to hold ca.pem and seen.jsonl, prints
# "ready", and ends with all its servers when its input closes.
set -euo pipefail
here=$(dirname "$(realpath "$0")")

if [[ ${1:-} == --inside ]]; then
  ip link add internet type veth peer name uplink netns "$2"
  for address in 203.0.113.{10,11,12,53}/24 10.99.0.2/24; do ip address add "$address" dev internet; done
  for address in 2001:db8::10/64 fe80::53/64; do ip address add "$address" dev internet nodad; done
  ip link set lo up
  ip link set internet up
  echo linked
  exec python3 -B "$here/internet.py" >&2
fi

other_links=$(ip -oneline link show up | grep -Ev '^[0-9]+: (lo:|cluster[0-9]@)' || true)
[[ $other_links == "" ]] || { echo "this needs a new network namespace, or the test cluster's" >&2 && exit 1; }

certify() {
  openssl req -x509 -days 2 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
    -keyout "$1.key" -out "$1.pem" -subj "/CN=test $1" "${@:2}" 2>/dev/null
}
mapfile -t stand_ins <"$here/stand-ins.list"
certify ca -addext keyUsage=keyCertSign
certify site -CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext extendedKeyUsage=serverAuth \
  -addext 'subjectAltName=DNS:a.test,DNS:beside-a.test,DNS:b.test,DNS:c.test,DNS:*.wild.test'"$(printf ',DNS:%s' "${stand_ins[@]}")"
cp "$here/nginx.conf" .

exec 3< <(exec setpriv --pdeathsig KILL unshare --net --pid --kill-child "$0" --inside "/proc/$$/ns/net" 2>servers.log)
read -r <&3 || { cat servers.log >&2 && exit 1; }
for address in 203.0.113.{1,2}/24 10.99.0.1/24; do ip address add "$address" dev uplink; done
ip link set lo up
ip link set uplink up

mount --make-rslave /
echo "nameserver 203.0.113.53" >resolv.conf
echo "hosts: files dns" >nsswitch.conf
printf '127.0.0.1 localhost\n203.0.113.12 from-hosts.test\n' >hosts
for file in resolv.conf nsswitch.conf hosts; do mount --bind "$file" "/etc/$file"; done

curl -q --noproxy '*' --silent --fail --output /dev/null --retry 80 --retry-delay 1 --retry-all-errors http://203.0.113.10/
: >seen.jsonl
echo ready
read -r || true
