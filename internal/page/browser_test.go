//go:build full

package page

import (
	"context"
	"encoding/json"
	"flag"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"
)

var keep = flag.String("keep", "", "also write the test pages to this folder")

// harness holds a page in a frame as wide as a small phone, and measures it with every list unfolded.
const harness = `<!DOCTYPE html><link rel="icon" href="data:,"><pre id="out"></pre><script>
function measure(frame) {
  const doc = frame.contentDocument, root = doc.documentElement;
  doc.querySelectorAll("details").forEach(d => d.open = true);
  const probe = doc.createElement("script");
  const active = doc.querySelectorAll("script, img, iframe, link, object, form").length;
  probe.textContent = "document.title = 'ran'";
  doc.body.append(probe);
  const spills = t => t.getBBox().width > t.parentNode.querySelector("rect").getBBox().width;
  out.textContent = JSON.stringify({
    Overflow: root.scrollWidth - root.clientWidth, Active: active, Ran: doc.title == "ran",
    Spills: [...doc.querySelectorAll("svg g text")].filter(spills).length,
    Loaded: frame.contentWindow.performance.getEntriesByType("resource").length,
    Background: getComputedStyle(doc.body).backgroundColor, Text: doc.body.innerText.includes("document.title='ran'"),
  });
}
</script><iframe width="340" height="700" src="/page" onload="measure(this)"></iframe>`

type measures struct {
	Overflow, Active, Spills, Loaded int
	Ran, Text                        bool
	Background                       string
}

func TestFullPageInChromium(t *testing.T) {
	const light, dark = "rgb(251, 250, 248)", "rgb(20, 23, 27)"
	for _, c := range []struct {
		name, page string
		want       measures
	}{
		{"wide", render(t, wide()), measures{Background: light}},
		{"long", render(t, long(1000, 30)), measures{Background: dark}},
		{"hostile", render(t, hostile()), measures{Background: light, Text: true}},
	} {
		t.Run(c.name, func(t *testing.T) {
			if *keep != "" {
				if err := os.WriteFile(filepath.Join(*keep, c.name+".html"), []byte(c.page), 0o600); err != nil {
					t.Fatal(err)
				}
			}
			if got := browse(t, c.page, c.want.Background == dark); got != c.want {
				t.Errorf("measured %+v, want %+v", got, c.want)
			}
		})
	}
}

func browse(t *testing.T, page string, dark bool) (m measures) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, ok := map[string]string{"/": harness, "/page": page}[r.URL.Path]
		if !ok {
			t.Errorf("the page requested %s", r.URL)
		}
		_, _ = io.WriteString(w, body)
	}))
	defer server.Close()
	args := strings.Fields(`--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
		--disable-component-update --disable-sync --dump-dom`)
	args = append(args, "--user-data-dir="+t.TempDir(), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox")
	}
	if dark {
		args = append(args, "--blink-settings=preferredColorScheme=0")
	}
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	dom, err := exec.CommandContext(ctx, "chromium", append(args, server.URL)...).Output()
	if err != nil {
		t.Fatalf("this test needs chromium on PATH: %v", err)
	}
	if err := json.Unmarshal(regexp.MustCompile(`\{"Overflow".*?\}`).Find(dom), &m); err != nil {
		t.Fatalf("no measures in %s", dom)
	}
	return m
}
