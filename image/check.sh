#!/bin/bash
# Checks that a new sandbox is what docs/machine.md says, by using each thing. Needs no network.
# Prints a line for each check, and fails if any did.
# Usage: pols exec SB -- bash -l -s -- [--list | CHECK...] <image/check.sh
# shellcheck disable=SC2317,SC2329 # The checks are called by name.

checks=(system account services cron packages tools devices compilers python node go agents ssh manifest docker
  desktop browser recording)

# Runs a command until it succeeds, for at most about two minutes.
eventually() {
  local began=$SECONDS
  until "$@"; do
    ((SECONDS - began < 120)) || return
    # On a slow machine, asking often would take the CPU from what is awaited.
    if ((SECONDS - began < 5)); then sleep 0.2; else sleep 3; fi
  done
}

fails() { ! "$@"; }

has_window() { xdotool search --onlyvisible --name "$1"; }

has_focus() { [[ $(xdotool getactivewindow getwindowname) == *"$1"* ]]; }

check_system() {
  [[ $(</proc/1/comm) == systemd ]]
  # As root: over D-Bus, systemctl misses the end of a boot that is under way, and waits for ever.
  sudo systemctl is-system-running --wait
  [[ $(date +%Z) == UTC && $LANG == C.UTF-8 && $(locale charmap) == UTF-8 ]]
  [[ $(env -i bash -lc 'printenv DISPLAY') == :1 ]]
  [[ $(findmnt --noheadings --output FSTYPE --target /tmp) != tmpfs ]]
}

check_account() {
  [[ $(id -un) == user && $(id -u) == 1000 && $HOME == /home/user ]]
  [[ $(getent passwd user) == *:/home/user:/bin/bash ]]
  [[ $(sudo --non-interactive id -u 2>&1) == 0 ]]
  [[ $(sudo getent shadow user) == 'user:*:'* ]]
}

check_services() {
  # It is the first to use the service manager, and hands it descriptors.
  [[ $(systemd-run --user --quiet --pipe id -un) == user ]]
  mkdir -p ~/.config/systemd/user
  printf '[Service]\nExecStart=sleep infinity\n' >~/.config/systemd/user/check.service
  systemctl --user start check.service
  systemctl --user is-active check.service
  systemctl --user stop check.service
  rm ~/.config/systemd/user/check.service
}

check_cron() {
  echo "@reboot id -un >$PWD/ran" | crontab -
  # So that it need not wait for the next minute.
  sudo rm -f /run/crond.reboot
  sudo systemctl restart cron.service
  eventually grep -x user ran
  crontab -r
}

check_devices() {
  ping -c 1 -W 20 "$(hostname)"
  mkdir served mounted
  printf '#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n' >sftp
  chmod +x sftp
  sshfs -o "ssh_command=$PWD/sftp" "here:$PWD/served" mounted
  echo through >mounted/file
  fusermount3 -u mounted
  grep -x through served/file
  sudo ip tuntap add dev check0 mode tun user user
  sudo ip link delete check0
}

check_packages() {
  [[ -z $(sudo find /var/lib/apt/lists -type f ! -name lock) ]]
  [[ $(apt-get update --print-uris) == *InRelease* ]]
  [[ $(systemctl list-timers --all) != *apt-daily* ]]
  [[ -z $(dpkg --audit) ]]
  # Nothing of the host that built the image is left.
  [[ $(apt-config dump) != *Acquire::http* && $(apt-config dump) != *Acquire::Check-* ]]
  [[ $(ls -A /usr/local/share/ca-certificates) == pols.crt ]]
}

check_tools() {
  git init --quiet repository
  git -C repository commit --allow-empty --message first
  [[ $(git -C repository config filter.lfs.required) == true ]]
  echo '{"word": "needle"}' >a.json
  [[ $(jq -r .word a.json) == needle && $(rg --files-with-matches needle .) == ./a.json ]]
  [[ $(fd --extension json) == *a.json && $(curl --silent "file://$PWD/a.json") == *needle* ]]
  zip a.zip a.json
  [[ $(unzip -p a.zip | xz | xz -d | zstd | zstd -d) == *needle* ]]
  [[ $(sqlite3 a.db 'select 6 * 7') == 42 ]]
  vim -es -c 's/needle/pin/' -c wq a.json
  grep pin a.json
  [[ $(strace -e trace=execve true 2>&1) == *execve* && $(lsof -p $$) == *bash* ]]
  tmux -L check new-session -d 'touch from-tmux'
  eventually test -e from-tmux
  wget --version
  htop --version
  nano --version
  dig -v
  nc -h
  ip address show lo
}

check_compilers() {
  printf '#include <iostream>\nint main() { std::cout << 6 * 7; }\n' >main.cpp
  printf 'cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\nadd_executable(p main.cpp)\n' >CMakeLists.txt
  cmake -B build
  make -C build
  [[ $(build/p) == 42 ]]
  pkg-config --exists libcrypt
  [[ $(uname -m) == x86_64 ]] || return 0
  # shellcheck disable=SC2016 # The dollars are the assembler's.
  echo '.globl _start; _start: mov $1, %eax; mov $32, %ebx; int $0x80' | gcc -m32 -nostdlib -static -x assembler -o old -
  [[ $(./old || echo $?) == 32 ]]
}

check_python() {
  [[ $(pip install --no-index anything 2>&1) == *externally-managed-environment* ]]
  python3 -m venv venv
  venv/bin/pip --version
  [[ $(python -c 'print(6 * 7)') == 42 ]]
  pipx --version
}

check_node() {
  echo '{"name": "answer", "version": "1.0.0", "bin": "answer.js"}' >package.json
  printf '#!/usr/bin/env node\nconsole.log(6 * 7)\n' >answer.js
  npm install --global --offline "./$(npm pack --silent)"
  [[ $(answer) == 42 ]]
  npm uninstall --global --offline answer
  sudo npm install --global --offline ./answer-1.0.0.tgz
  [[ $(/usr/local/bin/answer) == 42 ]]
  sudo npm uninstall --global --offline answer
  corepack --version
}

check_go() {
  printf 'package main\nfunc main() { println(6 * 7) }\n' >main.go
  [[ $(go run main.go 2>&1) == 42 ]]
}

check_agents() {
  [[ $(claude --version) == *'Claude Code'* && $(codex --version) == codex* ]]
  jq -e '.env.DISABLE_AUTOUPDATER == "1"' /etc/claude-code/managed-settings.json
  grep -x 'check_for_update_on_startup = false' /etc/codex/config.toml
}

check_ssh() {
  ssh-keygen -q -t ed25519 -N '' -f key
  [[ $(sudo sshd -T -h "$PWD/key") == *$'\nauthenticationmethods publickey\n'* ]]
  [[ -z $(ss --no-header --listening --tcp 'sport = 22') ]]
}

check_manifest() {
  local manifest=/etc/pols/image-manifest.json
  [[ $(jq -r .deb.git $manifest) == "$(dpkg-query --show --showformat '${Version}' git)" ]]
  [[ $(jq -r .npm.npm $manifest) == "$(npm --version)" ]]
  [[ $(claude --version) == "$(jq -r '.npm["@anthropic-ai/claude-code"]' $manifest) "* ]]
  jq -e '.built_at | fromdate' $manifest
}

check_docker() {
  fails systemctl --quiet is-active docker.service
  mkdir context
  printf '#include <stdio.h>\nint main() { puts("from a container"); }\n' | gcc -static -x c -o context/hello -
  printf 'FROM scratch\nCOPY --chown=300000:300000 hello /\nRUN ["/hello"]\nCMD ["/hello"]\n' >context/Dockerfile
  docker buildx build --tag pols-check context
  [[ $(docker info --format '{{.Driver}}') == overlay* ]]
  [[ $(docker run --rm pols-check) == 'from a container' ]]
  echo 'services: {hello: {image: pols-check, ulimits: {memlock: -1, nofile: 1073741816}}}' >compose.yaml
  [[ $(docker compose --project-name check run --rm --no-TTY hello) == 'from a container' ]]
  docker compose --project-name check down
  printf '#include <unistd.h>\nint main() { pause(); }\n' | gcc -static -x c -o wait -
  docker run --detach --name check --ulimit memlock=-1 --volume "$PWD/wait:/wait" pols-check /wait
  [[ $(docker exec check /hello) == 'from a container' ]]
  ping -c 1 -W 20 "$(docker inspect --format '{{.NetworkSettings.Networks.bridge.IPAddress}}' check)"
  docker rm --force check
  docker image rm pols-check
}

check_desktop() {
  fails systemctl --quiet is-active pols-desktop.service
  # The very first window starts the desktop, and gets the keyboard.
  xterm -title first -e bash -c 'head -1 >typed' &
  eventually has_focus first
  xdotool type $'a@b\n'
  eventually grep -x a@b typed
  pols-desktop status
  [[ $(xdotool getdisplaygeometry) == '1920 1080' ]]
  sudo test -S /run/pols-desktop/vnc.sock
  [[ $(sudo ss --listening --tcp --processes) != *Xtigervnc* ]]
  printf '日本語 🎉' | xclip -selection clipboard >/dev/null 2>&1
  [[ $(xclip -selection clipboard -out) == '日本語 🎉' ]]
  [[ $(fc-list :lang=ja) && $(fc-list :lang=zh-cn) && $(fc-list :lang=ko) && $(fc-list :charset=1f389) ]]
}

check_browser() {
  echo '<script>document.title = "answer " + 6 * 7</script>' >page.html
  x-www-browser --user-data-dir="$PWD/profile" page.html >/dev/null 2>&1 &
  local browser=$! renderer
  eventually has_window 'answer 42'
  [[ $(ps -ww -o args= -p $browser) == *--disable-background-networking* ]]
  # Its own sandbox gives renderers a user namespace of their own.
  renderer=$(pgrep --newest --full -- '--type=renderer')
  [[ $(sudo readlink "/proc/$renderer/ns/user") == user:* ]]
  [[ $(sudo readlink "/proc/$renderer/ns/user") != "$(readlink /proc/self/ns/user)" ]]
  [[ $(ps -ww -o args= -p "$renderer") == *--ipc-connection-timeout=* ]]
  kill $browser
  wait $browser || true
}

check_recording() {
  local file="$PWD/a \$b %n.mp4"
  fails pols-record status
  fails pols-record stop
  pols-record start --output "$file"
  [[ $(pols-record status) == "recording to $file" ]]
  fails pols-record start
  eventually grep --quiet moof "$file"
  [[ $(pols-record stop) == "$file" ]]
  [[ $(ffprobe -v error -show_entries stream=codec_name,width,height,r_frame_rate -of csv=p=0 "$file") == h264,1920,1080,30/1 ]]
  fails pols-record start --output "$file"
  [[ $(pols-record start) == "$HOME"/recordings/*.mp4 ]]
  rm "$(pols-record stop)"
}

main() {
  local check folder status failed=0
  if [[ $* == --list ]]; then
    printf '%s\n' "${checks[@]}"
    return
  fi
  (($#)) || set -- "${checks[@]}"
  for check; do
    folder=$(mktemp --directory)
    # Not part of a condition, where bash would ignore `set -e`.
    (
      set -eE
      trap 'echo "failed: $BASH_COMMAND"' ERR
      cd "$folder"
      "check_$check"
    ) >"$folder.log" 2>&1
    status=$?
    if ((status == 0)); then
      echo "ok $check"
    else
      echo "FAILED $check"
      tail --lines 20 "$folder.log" | sed 's/^/    /'
      failed=1
    fi
    rm -rf "$folder" "$folder.log"
  done
  return $failed
}

main "$@" </dev/null
