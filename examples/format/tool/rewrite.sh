# Each tool is a sed script. The result is a patch for git apply.
set -eu
cd /tmp
cp -r /in/source a
cp -r /in/source b
for tool in /in/tools/*; do
	find b -type f -exec sed -i -f "$tool" {} +
done
diff -ru a b > /out/changes.patch || [ $? = 1 ]
echo '"/out/changes.patch"' > /out/result.json
