#!/bin/bash
# Runs a command in an emulated machine on the distribution's own kernel: 6.1 on Debian 12.
#
#   old-kernel.sh DIR COMMAND...
#
# DIR keeps the kernel. The machine has no network. It sees this one's files, environment and
# working folder, and what it writes goes to a scratch disk.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$1"
dir=$(realpath "$1")
shift
modules=(virtio_pci virtio_blk 9pnet_virtio 9p crc32c_generic ext4 overlay fuse loop veth bridge sch_tbf)

unpack() {
    local image
    image=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2 }')
    mkdir -p "$dir/packages"
    (cd "$dir/packages" && apt-get -qq download "$image" busybox-static)
    for package in "$dir"/packages/*.deb; do
        dpkg-deb -x "$package" "$dir/packages"
    done
    depmod -b "$dir/packages" "${image#linux-image-}"
    mv "$dir/packages" "$dir/unpacked"
}

write_init() {
    local release
    release=$(ls "$dir/unpacked/lib/modules")
    mkdir -p "$work"/initrd/{dev,host,disk,new}
    cp "$dir/unpacked/bin/busybox" "$work/initrd"
    echo '#!/busybox sh'
    modprobe -d "$dir/unpacked" -S "$release" -a --show-depends "${modules[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }' | while read -r module; do
        cp "$module" "$work/initrd"
        echo "/busybox insmod /${module##*/}"
    done
    cat <<'END'
set -e
/busybox mount -t devtmpfs dev /dev
/busybox mount -t 9p -o ro,trans=virtio,cache=loose,msize=512000 host /host
/busybox mount -t ext4 /dev/vda /disk
/busybox mkdir /disk/upper /disk/work /disk/scratch
/busybox mount -t overlay -o lowerdir=/host,upperdir=/disk/upper,workdir=/disk/work root /new
/busybox mkdir /new/scratch
/busybox mount --bind /disk/scratch /new/scratch
/busybox mount --move /dev /new/dev
/busybox cp /busybox /command /new
exec /busybox switch_root /new /busybox sh -c '/bin/bash /command; /busybox poweroff -fn'
END
}

write_command() {
    cat <<'END'
/busybox mount -t proc proc /proc
/busybox mount -t sysfs sys /sys
/busybox mount -t fusectl fusectl /sys/fs/fuse/connections
/busybox mkdir /dev/shm /dev/pts
/busybox mount -t tmpfs shm /dev/shm
/busybox mount -t devpts pts /dev/pts
/busybox ln -s /proc/self/fd /dev/fd
/busybox chmod 1777 /scratch
/busybox chmod 666 /dev/fuse
/busybox ip link set lo up
END
    echo "/busybox hostname ${HOSTNAME@Q}"
    export -p
    echo "cd ${PWD@Q} && uname -sr && TMPDIR=/scratch ${*@Q} </dev/null 2>&1 | cat"
    # shellcheck disable=SC2016 # for the emulated machine's shell
    echo 'echo "${PIPESTATUS[0]}" >/dev/ttyS1'
}

[[ -d $dir/unpacked ]] || unpack
work=$(mktemp -d "$dir/run.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir "$work/initrd"
write_init >"$work/initrd/init"
write_command "$@" >"$work/initrd/command"
chmod +x "$work/initrd/init"
(cd "$work/initrd" && find . | cpio --quiet -o -H newc) >"$work/initrd.cpio"
mkfs.ext4 -q "$work/disk" 20G >/dev/null

qemu-system-x86_64 -accel tcg -cpu max -smp 2 -m 4G -nodefaults -display none -no-reboot \
    -kernel "$dir"/unpacked/boot/vmlinuz-* -initrd "$work/initrd.cpio" \
    -append "console=ttyS0 quiet loglevel=3 panic=-1 mitigations=off" \
    -drive "file=$work/disk,format=raw,if=virtio,cache=unsafe" \
    -virtfs local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap \
    -serial stdio -serial "file:$work/status" </dev/null
[[ $(tr -d '\r\n' <"$work/status") == 0 ]]
