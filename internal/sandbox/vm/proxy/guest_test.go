//go:build linux && amd64

package proxy_test

import (
	"strings"
	"testing"

	"example.com/cordon/internal/sandbox/vm"
	"example.com/cordon/internal/sandbox/vm/machine"
	"example.com/cordon/internal/sandbox/vm/qemu"
	"example.com/cordon/internal/sandbox/vm/vmtest"
	"example.com/cordon/internal/store"
	"example.com/cordon/internal/testbin"
)

func TestARealGuestsDeniedNamesAreNeverLookedUp(t *testing.T) {
	r := newRig(t, "http://*.allowed.test")
	plan, err := qemu.New(qemu.Config{Cache: store.OpenCache(testbin.Cache(t))}).Plan(t.Context(), machine.Hardware{
		Stream: true, Memory: 256 << 20, CPUs: 1, Boot: vmtest.Boot(t),
	})
	r.check(err)
	defer plan.Close()
	var out strings.Builder
	_, err = vm.Run(t.Context(), plan, true, vm.Job{
		Root: vmtest.Base(t).File, Disk: 64 << 20, MaxOutput: 1 << 20, Scratch: t.TempDir(), Egress: r.proxy, Stdout: &out, Stderr: &out,
		Command: []string{"sh", "-c", `nslookup asked.allowed.test; nslookup -type=txt data.denied.test
			wget -q http://denied.test; wget -q http://called.allowed.test`},
	})
	r.check(err)
	r.want(out.String(), "Address: 127.128.0.2")
	r.want(out.String(), "403 Forbidden")
	r.wantLookups("called.allowed.test")
}
