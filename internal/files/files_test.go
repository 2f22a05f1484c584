package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/value"
)

// tree makes files that hold their own names, folders ("a/") and links ("a>target").
func tree(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range names {
		name, target, link := strings.Cut(name, ">")
		full := dir + "/" + name
		err := os.MkdirAll(filepath.Dir(full), 0o755)
		if link {
			err = os.Symlink(target, full)
		} else if !strings.HasSuffix(name, "/") {
			err = os.WriteFile(full, []byte(name), 0o644)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func walk(t *testing.T, f Filter, h Handle) (names, notices string) {
	t.Helper()
	f.Notice = func(format string, args ...any) { notices += fmt.Sprintf(format, args...) + "\n" }
	if err := f.Walk(t.Context(), h, func(e Entry) error { names += " " + e.Name; return nil }); err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(names), notices
}

func TestWalkLeavesOutSecretsAndWhatIsExcluded(t *testing.T) {
	dir := tree(t, ".env", ".env.example", ".ssh/config", ".ssh/id_rsa", "a/TLS.KEY", "a/main.go", "b/.config/gcloud/x", "logs/1.log", "up>../x", "abs>/etc", "in>a/main.go")
	for _, c := range []struct {
		filter Filter
		want   string
	}{
		{Filter{}, ".env.example a a/main.go b b/.config in logs logs/1.log"},
		{Filter{Exclude: []string{"*.log", "b/", "a/main.go"}}, ".env.example a in logs"},
		{Filter{Exclude: []string{dir + "/[abl]*", "**/in"}, Include: []string{".env", ".ssh/config"}}, ".env .env.example .ssh .ssh/config"},
	} {
		if got, _ := walk(t, c.filter, Given(dir)); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.filter, got, c.want)
		}
	}
	_, notices := walk(t, Filter{}, Given(dir))
	if !strings.Contains(notices, ".env, .ssh, a/TLS.KEY and b/.config/gcloud") || !strings.Contains(notices, "abs and up") {
		t.Errorf("notices: %s", notices)
	}
	if got, _ := walk(t, Filter{Exclude: []string{"*"}}, Made(dir)); !strings.Contains(got, ".ssh/id_rsa") || strings.Contains(got, "abs") {
		t.Errorf("a step's own files: %s", got)
	}
}

func TestExcludeWorksThroughALink(t *testing.T) {
	top := tree(t, "a[1]/real/open", "a[1]/real/private/x", "a[1]/real/p[2]", "a[1]/data>real", "here>a[1]")
	for _, here := range []string{"/here", "/a[1]"} {
		t.Chdir(top + here)
		for _, folder := range []string{"data", "real"} {
			f := Filter{Anywhere: true, Exclude: []string{folder + "/pri*/x", folder + "/p[2]"}}
			h, err := f.Admit(value.Dir, "", folder)
			if got, _ := walk(t, f, Handle(h)); err != nil || got != "open private" {
				t.Errorf("%s in %s: got %s, %v", folder, here, got, err)
			}
		}
	}
}

func TestLinkStaysInside(t *testing.T) {
	for link, want := range map[string]bool{"a>b": true, "d/a>../b": true, "d/a>./..": true, "a>..": false, "d/a>../../b": false,
		"a>/b": false, "a>": false, "a>d/up/..": false, `a>..\b`: false} {
		if name, target, _ := strings.Cut(link, ">"); LinkStaysInside(name, target) != want {
			t.Errorf("%s: want %v", link, want)
		}
	}
}

func TestAdmit(t *testing.T) {
	t.Chdir(tree(t, "ok.txt", ".env", ".ssh/config", "notes>.env", "root/in.txt", "root/out>../ok.txt", "root/ok.txt", "root/a/b/", "root/deep>a/b"))
	for _, c := range []struct {
		filter     Filter
		kind       value.Kind
		name, want string
	}{
		{Filter{Anywhere: true}, value.File, "ok.txt", ""},
		{Filter{Anywhere: true}, value.Dir, "root", ""},
		{Filter{Anywhere: true}, value.Dir, "ok.txt", "not a folder"},
		{Filter{Anywhere: true}, value.File, "root", "not a regular file"},
		{Filter{Anywhere: true}, value.File, "gone", "no such file"},
		{Filter{Anywhere: true}, value.Dir, "", "empty string"},
		{Filter{Anywhere: true}, value.File, ".env", "--include .env"},
		{Filter{Anywhere: true}, value.File, "notes", "looks like a secret"},
		{Filter{Anywhere: true}, value.File, ".ssh/config", "looks like a secret"},
		{Filter{Anywhere: true, Include: []string{"./.env"}}, value.File, ".env", ""},
		{Filter{Anywhere: true, Include: []string{".ssh"}}, value.File, ".ssh/config", ""},
		{Filter{}, value.File, "ok.txt", "no folder"},
		{Filter{Root: "root"}, value.File, "in.txt", ""},
		{Filter{Root: "root"}, value.File, "../ok.txt", "must be under"},
		{Filter{Root: "root"}, value.File, "deep/../../ok.txt", "must be under"},
		{Filter{Root: "root"}, value.File, "out", "must be under"},
		{Filter{Root: "root"}, value.Dir, "/", "must be under"},
	} {
		_, err := c.filter.Admit(c.kind, "", c.name)
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || !errors.Is(err, fault.ErrInvalid)) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestDeliverOverwritesNothingAndFollowsNoLink(t *testing.T) {
	outside := t.TempDir()
	out := Out{Dir: tree(t, "a.txt", "d/mine", "link>"+outside)}
	made := tree(t, "a.txt", "d/new", "empty/", "link/x", "to>d/new")
	if err := os.WriteFile(made+"/a.txt", []byte("new"), 0o644); err != nil {
		t.Fatal(err)
	}
	v, err := out.Deliver(t.Context(), &value.Type{Kind: value.Dir}, fmt.Appendf(nil, "%q", Made(made)))
	if err != nil || string(v) != `"`+out.Dir+`"` {
		t.Fatalf("got %s, %v", v, err)
	}
	if got, _ := walk(t, Filter{}, Made(out.Dir)); got != "a.1.txt a.txt d d/mine d/new empty link.1 link.1/x to" {
		t.Errorf("delivered %s", got)
	}
	for name, want := range map[string]string{"a.txt": "a.txt", "a.1.txt": "new", "to": "d/new"} {
		if got, _ := os.ReadFile(filepath.Join(out.Dir, name)); string(got) != want {
			t.Errorf("%s holds %q", name, got)
		}
	}
	if entries, _ := os.ReadDir(outside); len(entries) > 0 {
		t.Error("wrote through a link")
	}
}

func TestStreamServesOnlyItsOwnFilesWithinItsCap(t *testing.T) {
	s := &Stream{Scratch: func() (string, error) { return t.TempDir(), nil }, Written: new(atomic.Int64), Limit: 5}
	dir := tree(t, "given")
	_, _ = s.Offer(value.File, "", string(Given(dir+"/given")))
	_, _ = s.Offer(value.File, "", string(Given(dir+"/gone")))
	for _, c := range [][4]string{
		{"GET", "0", "", "given"}, {"GET", "1", "", "no such file or directory"}, {"GET", "2", "", "not a file that"}, {"GET", "-1", "", "not a file that"},
		{"GET", "caller:" + dir + "/given", "", "not a file that"}, {"PUT", "..%2Fx", "", "no folder"}, {"PUT", "..", "", "no folder"}, {"PUT", "", "", "no folder"}, {"PUT", "a%1B", "", "plain text"},
		{"PUT", "new", "12345", "2"}, {"GET", "2", "", "12345"}, {"DELETE", "2", "", "only be read or created"}, {"PUT", "more", "6", "max-output"},
	} {
		if s.Err() != nil {
			t.Fatal("capped early")
		}
		req, _ := http.NewRequest(c[0], "cordon-file:"+c[1], strings.NewReader(c[2]))
		response, err := s.RoundTrip(req)
		got := fmt.Append(nil, err)
		if err == nil {
			got, _ = io.ReadAll(response.Body)
			response.Body.Close()
		}
		if _, named := errors.AsType[*fs.PathError](err); named || !strings.Contains(string(got), c[3]) {
			t.Errorf("%v: got %s", c, got)
		}
	}
	if fault.CauseOf(s.Err()) != fault.Cap {
		t.Errorf("after the cap: %v", s.Err())
	}
}

func TestDeliverAddsNothingToAGitFolder(t *testing.T) {
	var notices string
	out := Out{Dir: tree(t, ".git/config"), Filter: Filter{Notice: func(format string, args ...any) { notices += fmt.Sprintf(format, args...) }}}
	made := tree(t, ".git/hooks/pre-commit", "clone/.git/config")
	if _, err := out.Deliver(t.Context(), &value.Type{Kind: value.Dir}, fmt.Appendf(nil, "%q", Made(made))); err != nil {
		t.Fatal(err)
	}
	if got, _ := walk(t, Filter{}, Made(out.Dir+"/.git")); got != "config" || !strings.Contains(notices, "now has clone/.git,") {
		t.Errorf(".git holds %s; notices: %s", got, notices)
	}
}
