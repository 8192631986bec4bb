#!/bin/busybox sh
# shellcheck shell=dash
# The first process of an emulated machine. It lays a disk of its own over the read-only root that
# the harness shares, then runs each job whose name arrives on the port, and answers with its status.
set -e
/bin/busybox --install /bin
mkdir -p /dev /proc /lower /disk /new
mount -t devtmpfs dev /dev
mount -t proc proc /proc
for module in /modules/*; do insmod "$module" || true; done
share() { mount -t 9p -o "trans=virtio,version=9p2000.L,msize=512000,cache=$3" "$1" "$2"; }
overlay() {
    mkdir -p "/lower/$1" "/disk/$1/changes" "/disk/$1/work" "$2"
    share "$1" "/lower/$1" loose
    mount -t overlay -o "lowerdir=/lower/$1,upperdir=/disk/$1/changes,workdir=/disk/$1/work" overlay "$2"
}
until [ -b /dev/vda ] && [ -c /dev/vport0p1 ]; do sleep 0.1; done
mount -t ext4 -o noinit_itable /dev/vda /disk
overlay root /new
read -r checkout </checkout.txt
[ -z "$checkout" ] || overlay checkout "/new$checkout"

mkdir -p /new/dev /new/proc /new/sys /new/tmp /new/lab /new/exchange /disk/lab
share exchange /new/exchange none
mount --bind /disk/lab /new/lab
chmod 1777 /new/lab /new/tmp
mkdir -p /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs shm /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
mount -t sysfs sys /new/sys
mount -t cgroup2 cgroup /new/sys/fs/cgroup
mount --move /proc /new/proc
ip link set lo up
hostname emulated
exec 3<>/dev/vport0p1
mount --move /dev /new/dev
# shellcheck disable=SC2016 # the shell of the new root expands these
exec switch_root /new /bin/sh -c '
    echo ready >&3
    while read -r job <&3; do
        (/bin/bash "$job.sh" </dev/null >"$job.out" 2>"$job.err" 3>&-)
        echo $? >&3
    done'
