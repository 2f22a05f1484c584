package dockerfile

import (
	"archive/tar"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

// each describes paths of the image "built".
func (b *bench) each(names []string, describe func(h *tar.Header, content string) string) (all []string) {
	d, err := b.Images.Draft(b.t.Context(), "built")
	must(b.t, err)
	defer d.Close()
	for _, name := range names {
		h, err := d.Lstat(b.t.Context(), name)
		must(b.t, err)
		switch {
		case h == nil:
			all = append(all, "absent")
		case h.Typeflag == tar.TypeReg:
			content, err := d.ReadFile(b.t.Context(), name)
			must(b.t, err)
			all = append(all, describe(h, string(content)))
		case h.Typeflag == tar.TypeDir:
			all = append(all, describe(h, "folder"))
		default:
			all = append(all, describe(h, ">"+h.Linkname))
		}
	}
	return all
}

func (b *bench) files(names ...string) []string {
	return b.each(names, func(_ *tar.Header, content string) string { return content })
}

func TestWhereCopyPutsThings(t *testing.T) {
	b := newBench(t, "a.txt=a", "b.txt=b", "with space=s", "src/x=x", "src/sub/y=y", "src/empty/", "src/link>../a.txt", "alias>src", "root/bin/tool=t")
	for lines, want := range map[string]map[string]string{
		"COPY a.txt /n/new":                   {"/n/new": "a"},
		"COPY a.txt /new/":                    {"/new/a.txt": "a"},
		"COPY a.txt /home":                    {"/home/a.txt": "a", "/home/app": "folder"},
		"WORKDIR /w\nCOPY /a.txt ../b.txt .":  {"/w/a.txt": "a", "/w/b.txt": "b"},
		"WORKDIR /w\nCOPY src d":              {"/w/d/x": "x", "/w/d/sub/y": "y", "/w/d/empty": "folder", "/w/d/link": ">../a.txt", "/w/d/src": "absent"},
		"COPY *.txt none* s?c/*/y /g/":        {"/g/a.txt": "a", "/g/b.txt": "b", "/g/y": "y"},
		"COPY none* /g/":                      {"/g": "absent"},
		`COPY ["with space", "/to there"]`:    {"/to there": "s"},
		"COPY alias/link alias/sub /l/":       {"/l/link": "a", "/l/y": "y"},
		"COPY a.txt /bin\nCOPY root /":        {"/usr/bin/a.txt": "a", "/usr/bin/tool": "t", "/usr/bin/sh": "sh", "/bin": ">usr/bin"},
		"COPY a.txt /f\nCOPY b.txt /f":        {"/f": "b"},
		"WORKDIR /\nRUN add m/\nCOPY a.txt m": {"/m/a.txt": "a"},
	} {
		b.settings("FROM base", lines)
		for name, content := range want {
			if got := b.files(name)[0]; got != content {
				t.Errorf("%q: %s is %q, want %q", lines, name, got, content)
			}
		}
	}
}

func TestOwnersAndModes(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has no modes")
	}
	b := newBench(t, "a=a")
	must(t, os.Chmod(filepath.Join(b.Dir, "a"), 0o710))
	b.settings("FROM base", "USER app", "WORKDIR /home/app", "COPY a root", "WORKDIR made", "COPY --chown=app a /home/app/new/own", "ARG G=staff",
		"COPY --chown=5:$G --chmod=4755 a /mixed", "COPY --chown=9 a /number", "RUN add etc/passwd=late:x:2:3", "COPY --chown=late a /late")
	got := b.each([]string{"/home/app", "/home/app/root", "/home/app/made", "/home/app/new", "/home/app/new/own", "/mixed", "/number", "/late"},
		func(h *tar.Header, _ string) string { return fmt.Sprintf("%d:%d %o", h.Uid, h.Gid, h.Mode) })
	same(t, got, []string{"7:7 750", "0:0 710", "1000:1001 755", "1000:1001 755", "1000:1001 710", "5:50 4755", "9:9 710", "2:3 710"})
}

func TestCopyRefusesWhatItCannotKeep(t *testing.T) {
	b := newBench(t, "a=a", "b=b", "d/home=h", "w/.wh.etc=", "ring>ring")
	for line, want := range map[string]string{
		"COPY a b /one":            "end it with /",
		"COPY d /":                 "only one of them is a folder",
		"COPY d /etc/passwd":       `"/etc/passwd" is not a folder`,
		"COPY a /etc/passwd/x":     `"/etc/passwd" is not a folder`,
		"COPY a /loop":             "a loop of links",
		"COPY ring /":              "a loop of links",
		"COPY w /":                 "marks a deletion",
		"COPY a /out/":             "/out belongs to the VM",
		"COPY --chown=who a /":     `/etc/passwd does not list "who"`,
		"COPY --chown=app:who a /": `/etc/group does not list "who"`,

		"WORKDIR " + strings.Repeat("/a", maxPath): "too long",
	} {
		b.refuses("FROM base\n"+line, ":2: ", want)
	}
}

func TestDockerignore(t *testing.T) {
	b := newBench(t, ".dockerignore=# notes\n**/*.key\n/deps\n!deps/kept\n.git\n", "a=a", "d/x.key=k", "deps/gone=g", "deps/kept/k=k", ".git/config=c", "leak>d/x.key", "into>.git")
	for _, source := range []string{"d/x.key", "leak", "into/config", "deps/gone", "D/X.KEY"} {
		b.refuses("FROM base\nCOPY "+source+" /", "is not in")
	}
	b.settings("FROM base", "COPY . /all", "COPY d/* into/* a /some/")
	same(t, b.files("/all/a", "/all/d", "/all/deps/kept/k", "/all/leak"), []string{"a", "folder", "k", ">d/x.key"})
	same(t, strings.Join(b.files("/all/d/x.key", "/all/deps/gone", "/all/.git", "/some/x.key", "/some/config"), " "), "absent absent absent absent absent")
}

func TestNothingOutsideTheFolderIsRead(t *testing.T) {
	b := newBench(t, "../secret=FROM base", "up>..", "relative>../secret", "d/deep>../../secret")
	b.write("absolute>" + filepath.Join(filepath.Dir(b.Dir), "secret"))
	for _, source := range []string{"../secret", "up/secret", "relative", "absolute", "d/deep", "rel*", filepath.Join(filepath.Dir(b.Dir), "secret")} {
		b.refuses("FROM base\nCOPY "+source+" /", "is not in")
	}
	b.settings("FROM base", "COPY . /all", "COPY up/sec* /")
	same(t, b.files("/all/relative", "/all/up", "/secret"), []string{">../secret", ">..", "absent"})

	// A folder that becomes a link once it has been listed.
	b.write("swapped/secret=inside", "Dockerfile=FROM base\nRUN true\nCOPY swapped/secret /")
	cfg := b.Config
	cfg.Run = func(ctx context.Context, c Command) (int, error) {
		must(t, os.RemoveAll(filepath.Join(b.Dir, "swapped")))
		b.write("swapped>..")
		return b.run(ctx, c)
	}
	escapes := func(cfg Config) {
		t.Helper()
		if _, err := Build(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), "escapes") {
			t.Errorf("got %v", err)
		}
	}
	escapes(cfg)
	for _, name := range []string{"Dockerfile", ".dockerignore"} {
		b := newBench(t, "../secret=FROM base", name+">../secret")
		escapes(b.Config)
	}
}
