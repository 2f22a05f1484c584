//go:build unix

package profile

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/files"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func put(path, content string) error { return os.WriteFile(path, []byte(content), 0o600) }

func golden(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	must(t, err)
	return string(data)
}

// repository makes a folder with all that testdata/v1.toml names, and goes there.
func repository(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	t.Chdir(dir)
	must(t, os.Mkdir("data", 0o700), put("vars", "A=1"), put("ca.pem", "one"))
	return dir
}

func anything(Settings) error { return nil }

func read(t *testing.T, source string) *File {
	t.Helper()
	must(t, put("p.toml", source))
	f, err := Read("p.toml", anything)
	must(t, err)
	return f
}

var errNo = errors.New("no")

func yes(string) error { return nil }
func no(string) error  { return errNo }

func TestTheGoldenFileIsReadShownAndWrittenAgain(t *testing.T) {
	source, want := golden(t, "v1.toml"), golden(t, "v1.review")
	dir := repository(t)
	f := read(t, source)
	review, _ := Approvals{t.TempDir()}.Review(f)
	if got := strings.NewReplacer(dir, "/repo", string(f.Digest), "DIGEST").Replace(review); got != want {
		t.Errorf("the review is\n%s", got)
	}
	for _, k := range keys {
		if len(f.settings[k.name]) == 0 {
			t.Errorf("the golden file lacks %s", k.name)
		}
		for _, value := range f.settings[k.name] {
			if !strings.Contains(review, quote(value)) {
				t.Errorf("%s %q is not shown", k.name, value)
			}
		}
	}
	typed, err := decode("", []byte(source))
	typed["memory"] = []string{"2147483648"} // as the flag has it
	must(t, err, Write("again.toml", typed))
	if again, _ := os.ReadFile("again.toml"); string(again) != source {
		t.Errorf("it was written as\n%s", again)
	}
	if saved := read(t, "\ufeff"+strings.ReplaceAll(source, "\n", "\r\n")); !reflect.DeepEqual(saved.settings, f.settings) {
		t.Errorf("as Windows saves it: %q", saved.settings)
	}
}

func TestTheGoldenApprovalHolds(t *testing.T) {
	a := Approvals{t.TempDir()}
	f, err := interpret("/repo/p.toml", []byte("version = 1\nallow-host = ['a.example']\n"))
	must(t, err, os.MkdirAll(filepath.Dir(a.recordOf(f.Path)), 0o700), put(a.recordOf(f.Path), golden(t, "v1.approval.json")))
	if review, approved := a.Review(f); !approved || strings.Contains(review, "+ ") {
		t.Error(review)
	}
}

func TestRefusals(t *testing.T) {
	repository(t)
	must(t, os.Symlink("absent", "dangling"), os.Mkdir("a=b", 0o700))
	const v, pin = "version = 1\n", "@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef'"
	for source, want := range map[string]string{
		"":                                      "version = 1",
		"version = 2\nnew = 1":                  "later release",
		v + "work = “.”":                        "p.toml:2: ",
		v + "user = “me”":                       "straight quotes",
		v + `work = "C:\Users"`:                 "single quotes",
		v + `out = "a\tb"`:                      "single quotes",
		v + "in = [\n":                          "p.toml:",
		v + "cpus = 1\ncpus = 2":                "already defined",
		v + "allow_host = []":                   `did you mean "allow-host"`,
		v + "kernel = 'k'":                      "must be typed",
		v + "receipt = 'r'":                     "must be typed",
		v + "save-image = 'agent'":              "must be typed",
		v + "yes = true":                        "must be typed",
		v + "approve = 'x'":                     "must be typed",
		v + "allow-host = 'a.example'":          "must be a list",
		v + "in = [1]":                          "must be a list",
		v + "[env]\nA = '1'":                    "must be a list",
		v + "memory = 512":                      "must be a size",
		v + "work = ['.']":                      "must be text",
		v + "cpus = true":                       "must be a whole number",
		v + "out = ''":                          "cannot be empty",
		v + "image = 'node:22'":                 "pin it by digest",
		v + "image = './x" + pin:                "pin it by digest",
		v + "allow-host = ['\u0430pi.example']": "in ASCII",
		v + "out = 'dangling/x'":                "no such file",
		v + "out = '.git/hooks'":                "git's own folder",
		v + "work = '.git/hooks'":               "git's own folder",
		v + "work = 'absent'":                   "no such file",
		v + "out = '~/x'":                       "not expanded",
		v + "in = ['x=']":                       "is empty",
		v + "in = ['./a=b']":                    "needs a name",
		v + "ca = ['data']":                     "not a regular file",
		v + "env-file = ['data']":               "not a regular file",
		v + strings.Repeat("#", maxFile):        "larger than",
	} {
		must(t, put("p.toml", source))
		if _, err := Read("p.toml", anything); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %q", source, err, want)
		}
	}
	if _, err := Read("data", anything); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("a folder: %v", err)
	}
}

func TestALinkCannotLeadToANameThatJSONChanges(t *testing.T) {
	repository(t)
	if err := os.Mkdir("\xff", 0o700); err != nil {
		t.Skip("this filesystem has only UTF-8 names:", err)
	}
	must(t, os.Symlink("\xff", "docs"), os.Symlink(t.TempDir(), "\ufffd"))
	for _, setting := range []string{"in = ['docs']", "work = 'docs'", "out = 'docs/new'"} {
		must(t, put("p.toml", "version = 1\n"+setting))
		if _, err := Read("p.toml", anything); !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), "not UTF-8") {
			t.Errorf("%s: %v", setting, err)
		}
	}
}

func TestNothingIsDisguised(t *testing.T) {
	repository(t)
	elsewhere := t.TempDir()
	must(t, os.Symlink(elsewhere, "docs"))
	review, _ := Approvals{t.TempDir()}.Review(read(t, `version = 1
env = ["A=\u001b[2J\n\u202e\u0430     x"]
in = ["docs"]
out = "docs/new"`))
	for _, want := range []string{`"A=\x1b[2J\n\u202e\u0430 \x20 \x20 x"`, filepath.Base(elsewhere) + `", OUTSIDE`, `in = "docs=/`, `/new", OUTSIDE`} {
		if !strings.Contains(review, want) {
			t.Errorf("no %s in\n%s", want, review)
		}
	}
}

func TestEachChangeIsAskedAbout(t *testing.T) {
	const source = "version = 1\nin = ['link']\nca = ['ca.pem']\nout = 'result'\nexclude = ['x']\n"
	for name, c := range map[string]struct {
		change func() error
		shows  string
	}{
		"a host":        {func() error { return put("p.toml", source+"allow-host = ['a.example']") }, `+   allow-host = "a.example"`},
		"a lost limit":  {func() error { return put("p.toml", strings.Replace(source, "exclude", "#", 1)) }, `-   exclude = "x"`},
		"a comment":     {func() error { return put("p.toml", source+"#") }, "It has changed"},
		"a certificate": {func() error { return put("ca.pem", "two") }, "+   ca = "},
		"a link":        {func() error { return errors.Join(os.Remove("link"), os.Symlink("vars", "link")) }, "+   in = "},
		"a new link":    {func() error { return errors.Join(os.Remove("result"), os.Symlink("data", "result")) }, "+   out = "},
	} {
		t.Run(name, func(t *testing.T) {
			repository(t)
			a := Approvals{t.TempDir()}
			must(t, os.Symlink("data", "link"))
			if s, err := a.Use(read(t, source), no); s != nil || !errors.Is(err, errNo) {
				t.Fatalf("at first: %v, %v", s, err)
			}
			_, err := a.Use(read(t, source), yes)
			must(t, err, os.Mkdir("result", 0o700))
			_, err = a.Use(read(t, source), no)
			must(t, err, c.change())
			f, err := Read("p.toml", anything)
			must(t, err)
			if review, approved := a.Review(f); approved || !strings.Contains(review, c.shows) {
				t.Errorf("approved: %v\n%s", approved, review)
			}
		})
	}
}

func TestAnApprovalIsOfOnePlaceAndWhatWasShown(t *testing.T) {
	a := Approvals{t.TempDir()}
	const source = "version = 1\nsecret = ['A@a.example']"
	first := repository(t)
	f := read(t, source)
	s, err := a.Use(f, func(string) error { return put("p.toml", "version = 1\nsecret = ['B@b.example']") })
	if must(t, err); !slices.Equal(s["secret"], []string{"A@a.example"}) {
		t.Errorf("the file was read again: %q", s)
	}
	repository(t)
	other := read(t, source)
	if _, approved := a.Review(other); approved || other.Digest == f.Digest {
		t.Error("the same bytes in another folder are approved")
	}
	must(t, a.Revoke(filepath.Join(first, "p.toml")))
	if _, approved := a.Review(f); approved || a.Revoke(f.Path) == nil {
		t.Error("it was not revoked")
	}
	f = read(t, "version = 1\nout = 'result'")
	s, err = a.Use(f, func(string) error { return os.Symlink(first, "result") })
	if _, approved := a.Review(f); s != nil || approved || !errors.Is(err, fault.ErrRefused) {
		t.Errorf("a link made during the question: %v, %v", s, err)
	}
}

func TestPathsMeanTheSameFromAnyFolder(t *testing.T) {
	dir := repository(t)
	must(t, os.MkdirAll("[a]/conf", 0o700), os.Mkdir("[a]/data", 0o700))
	t.Chdir("[a]")
	must(t, Write("conf/p.toml", Settings{"work": {"."}, "in": {"data", "v=../vars"}, "out": {"~"}, "exclude": {"data/*.db"}, "include": {"data/.env"}}))
	t.Chdir(t.TempDir())
	f, err := Read(dir+"/[a]/conf/p.toml", anything)
	must(t, err)
	got := maps.Clone(f.settings)
	delete(got, "exclude")
	delete(got, "include")
	if want := (Settings{"work": {dir + "/[a]"}, "in": {"data=" + dir + "/[a]/data", "v=" + dir + "/vars"}, "out": {dir + "/[a]/~"}}); !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
	if data := dir + "/[a]/data"; !files.Covers(f.settings["exclude"], data, "x.db") || !files.Covers(f.settings["include"], data, ".env") ||
		files.Covers(f.settings["include"], dir, "data/.env") {
		t.Errorf("the patterns are %q", f.settings)
	}
}

func TestWriteRefuses(t *testing.T) {
	repository(t)
	for want, s := range map[string]Settings{"must be typed": {"proxy": {"x"}}, "pin it": {"image": {"node"}}, "UTF-8": {"user": {"\xff"}},
		"larger than": {"user": {strings.Repeat("x", maxFile)}}} {
		err := Write("p.toml", s)
		if _, absent := os.Stat("p.toml"); absent == nil || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := Write("vars", nil); err == nil || !strings.Contains(err.Error(), "exists") {
		t.Errorf("over a file: %v", err)
	}
}
