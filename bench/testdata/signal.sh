# Does nothing unless its bit is set. Then it uses all that it may of one resource.
read -r args </in/args.json
echo '""' >/out/result.json
case $args in
*false*) ;;
*duration*) while :; do :; done ;;
*memory*) while :; do dd if=/dev/zero of=/dev/null bs=440M count=1000; done ;;
*output*) dd if=/dev/zero of=/out/big bs=4M count=16 ;;
esac
