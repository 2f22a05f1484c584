package egress_test

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"example.com/cordon/internal/egress"
)

func TestWhatIsLookedUpBeforeTheStep(t *testing.T) {
	for _, c := range []struct{ services, routes, want string }{
		{"http://a.test http://b.test http://a.test:81", "", "a.test b.test"},
		{"http://" + public, "", ""},
		{"http://a.test", "https://a.test:80=http://mock", "a.test"},
		{"http://a.test", "http://a.test/part=http://mock", "a.test mock"},
		{"http://*.a.test", "http://b.a.test=http://mock", "mock"},
		{"http://b.a.test", "http://b.a.test=http://mock http://*.a.test/part=http://mock", "mock"},
	} {
		w := newWorld(t)
		w.cfg.Routes = strings.Fields(c.routes)
		w.open(strings.Fields(c.services)...)
		equal(t, c.services+" "+c.routes, strings.Join(slices.Sorted(slices.Values(w.lookups)), " "), c.want)
	}
}

func TestCancellingFailsOnlyAPlanThatHasWorkToDo(t *testing.T) {
	w := newWorld(t)
	n, err := egress.New(w.cfg)
	must(t, err)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = n.Prepare(ctx, w.rules("http://a.test"))
	equal(t, "with a service", err, context.Canceled)
	_, err = n.Prepare(ctx, nil)
	equal(t, "with none", err, nil)
}

// Go reads the system's roots once, so it takes a new process to spoil them.
func TestRootsAreReadOnlyForTLS(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the roots are not in files")
	}
	const unreadable = "."
	if os.Getenv("SSL_CERT_FILE") != unreadable {
		child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), "SSL_CERT_FILE="+unreadable, "SSL_CERT_DIR="+t.TempDir())
		if output, err := child.CombinedOutput(); err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		return
	}
	for _, c := range []struct {
		services, route, proxy string
		tls                    bool
	}{
		{"http://a.test", "", "", false},
		{"http://a.test", "", "http://proxy.test", false},
		{"https://a.test", "https://a.test=http://mock", "https://proxy.test", false},
		{"http://a.test", "http://a.test=https://mock", "", true},
		{"http://a.test", "", "https://proxy.test", true},
		{"https://a.test", "", "http://proxy.test", true},
		{"https://a.test http://b.test", "", "", true},
		{"https://a.test http://b.test", "http://b.test=http://mock", "", true},
	} {
		w := newWorld(t)
		w.cfg.Routes, w.cfg.Proxy = strings.Fields(c.route), c.proxy
		_, err := w.prepare(w.rules(strings.Fields(c.services)...))
		if (err != nil) != c.tls || c.tls && !strings.Contains(err.Error(), "root certificates") {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

type silentResolver struct{}

func (silentResolver) LookupNetIP(ctx context.Context, _, _ string) ([]netip.Addr, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestSixteenNamesAreLookedUpAtOnce(t *testing.T) {
	for names, want := range map[int]time.Duration{16: 10 * time.Second, 17: 20 * time.Second} {
		inBubble(t, func(t *testing.T, w *world) {
			var services []string
			for i := range names {
				services = append(services, fmt.Sprintf("http://h%d.test", i))
			}
			w.cfg.Resolver = silentResolver{}
			start := time.Now()
			w.open(services...)
			equal(t, "time to give up", time.Since(start), want)
		})
	}
}
