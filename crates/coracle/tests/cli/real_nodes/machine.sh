#!/usr/bin/env bash
# machine.sh NAME: a machine of private namespaces, with its disk in ./NAME. It lasts until its input ends.
set -euo pipefail
name=$1
cgroups=/sys/fs/cgroup

# Each cgroup v1 hierarchy, as CONTROLLERS:PATH.
hierarchies() { awk -F: '$2 != "" { print $2 ":" $3 }' /proc/self/cgroup; }
is_unified() { [[ -z $(hierarchies) ]]; }

if [[ $$ != 1 ]]; then
  own=()
  if is_unified; then
    # A group that holds processes cannot hand controllers down, so this one hangs from the root.
    own+=("$cgroups/coracle-lab-$$")
  else
    for each in $(hierarchies); do
      controllers=${each%%:*}
      own+=("$cgroups/${controllers#name=}${each#*:}/coracle-lab-$$")
    done
  fi
  for group in "${own[@]}"; do
    mkdir "$group"
    if ! is_unified && [[ -e $group/cpuset.cpus ]]; then
      for file in cpuset.cpus cpuset.mems; do cat "$group/../$file" >"$group/$file"; done
    fi
    echo $$ >"$group/cgroup.procs"
  done
  echo "cgroups ${own[*]}"
  exec unshare --net --mount --pid --cgroup --uts --ipc --fork --kill-child --mount-proc --propagation private \
    bash "$0" "$name"
fi

echo "$name" >/proc/sys/kernel/hostname
ip link set lo up
mkdir -p "$name"/{lib,log,sysctl}
echo "nameserver 10.200.0.254" >"$name/resolv.conf"
mount --bind "$name/resolv.conf" /etc/resolv.conf
mount -t tmpfs tmpfs /run
mount --bind "$name/lib" /var/lib
mount --bind "$name/log" /var/log

# Mounted afresh, the cgroups show only this machine's part. Commands enter those that /run/cgroups lists.
umount --recursive --lazy /sys
mount -t sysfs sysfs /sys
if is_unified; then
  mount -t cgroup2 cgroup2 $cgroups
  mkdir $cgroups/init
  for process in $(<$cgroups/cgroup.procs); do echo "$process" >$cgroups/init/cgroup.procs || true; done
  echo $cgroups/init >/run/cgroups
else
  mount -t tmpfs tmpfs $cgroups
  for each in $(hierarchies); do
    controllers=${each%%:*}
    mkdir "$cgroups/${controllers#name=}"
    mount -t cgroup -o "${controllers/name=/none,name=}" cgroup "$cgroups/${controllers#name=}"
    echo "$cgroups/${controllers#name=}" >>/run/cgroups
  done
fi

# The kubelet sets these, and no namespace covers them. Here they are plain files.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/{panic,panic_on_oops} kernel/keys/root_max{keys,bytes}; do
  cat "/proc/sys/$setting" >"$name/sysctl/${setting//\//.}"
  mount --bind "$name/sysctl/${setting//\//.}" "/proc/sys/$setting"
done
mount --make-rshared /

echo ready
read -r || true
