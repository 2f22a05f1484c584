# Each line of the lockfile is a SHA-256 and a name, as sha256sum writes them.
set -eu
cd /out
while read -r _ name; do
	wget -q -O "$name" "https://packages.example.com/$name"
done < /in/lockfile
sha256sum -c /in/lockfile
