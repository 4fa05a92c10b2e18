#!/bin/sh
# Usage, inside the namespaces only: adbd.sh ROOT PORT QEMU_CPU STORAGE_SIZE
set -eu
root=$1
if [ "$(ip -o link show up | wc -l)" != 1 ] || ! grep -q namespaces.sh /proc/1/cmdline; then
    echo "adbd gives a shell to anyone, so it starts only inside the test bed's namespaces" >&2
    exit 1
fi
mount -t proc none "$root/proc"
mount -t tmpfs -o "size=$4" none "$root/data/local/tmp"
for device in null urandom zero; do
    touch "$root/dev/$device"
    mount --bind "/dev/$device" "$root/dev/$device"
done
exec env -i PATH=/bin "ADBD_PORT=$2" "QEMU_CPU=$3" ADB_MDNS=0 \
    "$(command -v chroot)" "$root" /lib64/ld-linux-x86-64.so.2 --preload /lib/loopback_only.so /bin/adbd
