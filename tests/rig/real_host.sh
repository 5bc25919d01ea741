#!/bin/sh
# Boots the Debian image. real_host.py runs this as pid 1 of new namespaces, so no mount here reaches the machine.
# Usage: real_host.sh IMAGE EMPTY_FOLDER SETUP_COMMANDS
set -eu
image=$1 scratch=$2 setup=$3
root=$scratch/root

# The image stays as it is: whatever the host writes goes to memory.
mount -t tmpfs -o mode=755 tmpfs "$scratch"
mkdir "$scratch/upper" "$scratch/work" "$root"
mount -t overlay -o "lowerdir=$image,upperdir=$scratch/upper,workdir=$scratch/work" overlay "$root"

# The kernel's settings are the machine's, so the host may only read them.
mount -t proc proc "$root/proc"
for path in proc/sys proc/sysrq-trigger; do
  if [ -e "$root/$path" ]; then mount --bind -o ro "$root/$path" "$root/$path"; fi
done
mount -t sysfs -o ro sysfs "$root/sys"
mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"

mount -t tmpfs -o mode=755 tmpfs "$root/dev"
for device in null zero full random urandom tty; do
  touch "$root/dev/$device"
  mount --bind "/dev/$device" "$root/dev/$device"
done
mkdir "$root/dev/pts"
mount -t devpts -o newinstance,ptmxmode=666,mode=620,gid=5 devpts "$root/dev/pts"
ln -s pts/ptmx "$root/dev/ptmx"

cd "$root"
mkdir .machine
pivot_root . .machine
umount --lazy /.machine
rmdir /.machine

# These units would look for hardware, change the kernel, or start work on a timer.
for unit in console-getty.service getty.target timers.target e2scrub_reap.service systemd-binfmt.service \
  proc-sys-fs-binfmt_misc.automount systemd-journald-audit.socket systemd-modules-load.service \
  systemd-pstore.service systemd-sysctl.service systemd-timesyncd.service dev-hugepages.mount \
  sys-fs-fuse-connections.mount; do
  ln -sf /dev/null "/etc/systemd/system/$unit"
done
sh -ec "$setup"

exec setpriv --bounding-set -sys_time,-sys_module,-sys_rawio,-sys_boot,-mknod,-syslog,-wake_alarm \
  env container=other /lib/systemd/systemd
