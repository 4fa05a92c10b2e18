#!/bin/sh
# The first process in the test bed's namespaces; they end when its input does.
set -eu
ip link set lo up
# A phone that is really plugged in stays out of the tests' sight.
if [ -d /dev/bus/usb ]; then mount -t tmpfs none /dev/bus/usb; fi
# This binfmt_misc belongs to the user namespace, so only programs in here run through qemu.
mount -t binfmt_misc none /proc/sys/fs/binfmt_misc
for processor in aarch64 arm; do
    cat "/usr/lib/binfmt.d/qemu-$processor.conf" > /proc/sys/fs/binfmt_misc/register
done
adb start-server > /dev/null 2>&1
echo ready
read -r _
