# The smallest machine, and one with the most processors and disks, and memory above 4 GiB.
set -eux
cordon run -m 128MiB -- true

disks=
for n in $(seq 17); do
	mkdir "d$n"
	echo "$n" >"d$n/number"
	cordon data pack "d$n" "d$n"
	disks="$disks --in d$n=data:d$n"
done
[ "$(cordon run -m 8GiB --cpus 64 $disks -- sh -c 'echo $(nproc) $(cat /in/d17/number)')" = "64 17" ]
