# What must work on every host, with no flag for the host's sake but --allow-emulation.
set -eux
[ "$(id -u)" != 0 ]
emulation=--allow-emulation
[ "${CORDON_ACCEL-}" != kvm ] || emulation=

cordon doctor

# A restored machine works on a folder, and reaches the one host that it may.
mkdir site project
echo served >site/page
echo before >project/notes
port=$((20000 + $(od -An -N2 -tu2 /dev/urandom) % 10000))
busybox httpd -f -p "127.0.0.1:$port" -h site &
trap "kill $!" EXIT
cordon run -v --work project --allow-host http://site.test --route "http://site.test=http://127.0.0.1:$port" -- \
	sh -c 'wget -qO notes http://site.test/page && ! wget -q http://other.test/' 2>log || { cat log; exit 1; }
grep accelerator log
grep 'template: sha256:' log
grep 'denied GET http://other.test/' log
cordon apply
[ "$(cat project/notes)" = served ]

# A machine with a device that was not planned is refused.
mkdir drift
printf '#!/bin/sh\nexec %s "$@" -device virtio-balloon-device\n' "$(command -v bwrap)" >drift/bwrap
chmod +x drift/bwrap
if PATH=$PWD/drift:$PATH cordon run -- true 2>log; then exit 1; fi
grep 'an unplanned device (1 of "virtio-balloon-device"' log

cordon run --screen --out screened -- sh -c 'echo 2 customers >/out/count; echo 4111 1111 1111 1111 >/out/card'
[ "$(cat screened/released/*)" = "2 customers" ]

echo 'a letter' >letter.txt
cordon open letter.txt $emulation
grep 'a letter' letter.txt.opened/released/*
