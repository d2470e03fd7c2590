#!/busybox sh
# A guest's first process: build a small Debian system in memory, run the steps, power off.
# If anything here fails the kernel panics, which ends QEMU, and the host misses its results.
# shellcheck shell=sh
set -eu

/busybox mkdir -p /bin /new
/busybox --install -s /bin
export PATH=/bin

for module in /modules/*.ko; do
	insmod "$module"
done

mount -t tmpfs -o mode=755 root /new
cd /new
mkdir -p dev etc home opt proc root run sys usr var/tmp tmp
chmod 700 root
for name in bin sbin lib lib64; do
	ln -s "usr/$name" "$name"
done
ln -s ../run var/run

mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t securityfs securityfs sys/kernel/security
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t tmpfs -o mode=755 run run
mount -t devtmpfs dev dev
mkdir dev/pts dev/shm
mount -t devpts -o gid=5,mode=620,ptmxmode=666 devpts dev/pts
mount -t tmpfs shm dev/shm
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr

mount -t ext4 -o noinit_itable dev/vda var/tmp
chmod 1777 tmp var/tmp

transport=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "ro,$transport,cache=loose" usr usr
mkdir -m 700 run/rig run/rig/outcome
mount -t 9p -o "$transport" outcome run/rig/outcome

cp -a /project opt/pinfold
cp /job.json run/rig/
cp /busybox run/rig/

printf '%s\n' root:x:0:0::/root:/bin/sh tester:x:1000:1000::/home/tester:/bin/sh >etc/passwd
printf '%s\n' root:x:0: tester:x:1000: >etc/group
printf '%s\n' 'root:*:::::::' 'tester:*:::::::' >etc/shadow
chmod 600 etc/shadow
echo '127.0.0.1 localhost' >etc/hosts
echo guest >etc/hostname
mkdir -m 700 home/tester
chown 1000:1000 home/tester
hostname guest
ip link set lo up

# As systemd leaves them.
mount --make-rshared /new
echo 1 >proc/sys/fs/protected_symlinks
echo 1 >proc/sys/fs/protected_hardlinks

# pivot_root does not work from the initramfs, so pinfold could not run without this switch.
# The shell stays as PID 1, to reap orphans.
export PATH=/usr/sbin:/usr/bin PYTHONPATH=/opt/pinfold/tests/kernels
exec /busybox switch_root /new /bin/sh -c 'python3 -B -m guest.main; /run/rig/busybox poweroff -f'
