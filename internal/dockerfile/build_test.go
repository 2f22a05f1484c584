package dockerfile

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"example.com/cordon/internal/digest"
	"example.com/cordon/internal/event"
	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/sandbox/vm/image"
	"example.com/cordon/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

// tarOf takes "FOLDER/", "LINK>TARGET" and "FILE=CONTENT". All belong to user 7.
func tarOf(t *testing.T, entries ...string) *bytes.Buffer {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		name, content, _ := strings.Cut(e, "=")
		h := &tar.Header{Name: name, Mode: 0o750, Uid: 7, Gid: 7, Size: int64(len(content))}
		if link, target, ok := strings.Cut(e, ">"); ok {
			h.Typeflag, h.Name, h.Linkname = tar.TypeSymlink, link, target
		}
		must(t, w.WriteHeader(h))
		_, err := w.Write([]byte(content))
		must(t, err)
	}
	must(t, w.Close())
	return &out
}

// A bench has a real store with the image "base", and a stand-in for VMs.
type bench struct {
	Config
	t    *testing.T
	said []string
	runs []string
}

// newBench fills the folder with "FOLDER/", "LINK>TARGET" and "FILE=CONTENT".
func newBench(t *testing.T, files ...string) *bench {
	b := &bench{t: t}
	b.Config = Config{Dir: filepath.Join(t.TempDir(), "dir"), Names: []string{"built"}, Run: b.run,
		Images: image.Open(image.Config{Home: t.TempDir(), Cache: store.OpenCache(t.TempDir())}),
		Events: func(e event.Event) { b.said = append(b.said, e.Text) }}
	_, err := b.Images.Base("").Save(t.Context(), "base", tarOf(t, "home/", "home/app/", "usr/bin/sh=sh", "bin>usr/bin", "loop>loop", "tmp/",
		"etc/passwd=app:x:1000:1001::/home/app:/bin/sh\n", "etc/group=staff:x:50:\n"), image.Settings{Env: []string{"BASE=b"}, Cmd: []string{"sh"}})
	must(t, err)
	must(t, os.Mkdir(b.Dir, 0o755))
	b.write(files...)
	return b
}

func (b *bench) write(files ...string) {
	for _, file := range files {
		name, content, isFile := strings.Cut(file, "=")
		name, target, isLink := strings.Cut(name, ">")
		name = filepath.Join(b.Dir, name)
		must(b.t, os.MkdirAll(filepath.Dir(name), 0o755))
		switch {
		case isLink && runtime.GOOS == "windows":
			b.t.Skip("links need a privilege")
		case isLink:
			must(b.t, os.Symlink(target, name))
		case isFile:
			must(b.t, os.WriteFile(name, []byte(content), 0o644))
		default:
			must(b.t, os.Mkdir(name, 0o755))
		}
	}
}

// run notes a command. "false" fails, and "add ENTRY" saves that entry.
func (b *bench) run(ctx context.Context, c Command) (int, error) {
	settings, err := b.Images.Settings(digest.Digest(c.Image))
	must(b.t, err)
	b.runs = append(b.runs, fmt.Sprintf("%q %v %v %s %s", c.Args, c.Env, settings.Env, settings.User, settings.Dir))
	words := strings.Fields(c.Args[len(c.Args)-1])
	if words[0] == "false" {
		return 3, nil
	}
	base := b.Images.Base(digest.Digest(c.Image))
	defer base.Close()
	_, err = base.Save(ctx, c.SaveAs, tarOf(b.t, words[1:]...), settings)
	return 0, err
}

func (b *bench) build(lines ...string) (digest.Digest, error) {
	b.write("Dockerfile=" + strings.Join(lines, "\n"))
	return Build(b.t.Context(), b.Config)
}

func (b *bench) settings(lines ...string) image.Settings {
	b.t.Helper()
	d, err := b.build(lines...)
	must(b.t, err)
	settings, err := b.Images.Settings(d)
	must(b.t, err)
	return settings
}

// images returns the names of each image.
func (b *bench) images() (names []string) {
	list, err := b.Images.List()
	must(b.t, err)
	for _, i := range list {
		names = append(names, strings.Join(i.Names, ","))
	}
	return names
}

// refuses checks that a Dockerfile is refused as invalid, with nothing run or left behind.
func (b *bench) refuses(dockerfile string, wants ...string) {
	b.t.Helper()
	_, err := b.build(dockerfile)
	for _, want := range wants {
		if !errors.Is(err, fault.ErrInvalid) || !strings.Contains(err.Error(), want) {
			b.t.Errorf("%.200q: got %v, want %q", dockerfile, err, want)
		}
	}
	same(b.t, b.runs, nil)
	same(b.t, b.images(), []string{"base"})
}

func TestWhatIsNotSupportedIsNamedBeforeAnythingRuns(t *testing.T) {
	b := newBench(t)
	b.refuses("# syntax=example.com/other\nFROM --platform=x base\nRUN true\nEXPOSE 80\nRUN --mount=type=cache \\\n true\nCOPY --from=a b c\nRUN <<END\nx\nEND\nFROM base\nCOPY a\nCMD\nCOPY --chown a b",
		`Dockerfile:1: the syntax "example.com/other"`, ":2: FROM --platform is not", `:4: the instruction "EXPOSE" is not`, ":5: RUN --mount is not",
		":7: COPY --from is not", ":8: RUN with a here-document", ":11: a second FROM", ":12: write COPY SOURCE", ":13: write CMD", ":14: COPY takes --chown=VALUE")
	const start = "FROM base\nRUN true\n"
	for dockerfile, want := range map[string]string{
		"":                              "no instructions",
		"ARG A":                         "it has no FROM",
		"RUN true\nFROM base":           ":1: RUN comes before FROM",
		"FROM base extra":               ":1: write FROM",
		"FROM $UNSET":                   ":1: FROM: one of its words is empty",
		"FROM ./root.tar":               "is a file, not an image's name",
		"FROM scratch":                  "holds no files",
		start + "ENV A":                 ":3: ENV must have two",
		start + "ENV =a":                "cannot be a variable's name",
		start + "ENV A=${B:?needed}":    "needed",
		start + "ENV A=${BASE//b/c}":    "is not supported",
		start + "RUN []":                ":3: write RUN",
		start + "COPY absent /":         `:3: COPY: "absent" is not in`,
		start + "COPY [ /":              "syntax error in pattern",
		start + "COPY --chmod=u+x . /a": "write an octal mode",

		start + "ENV A=a\n" + strings.Repeat("ENV A=$A$A\n", 60): "expand to more than the limit",
		start + "ARG" + strings.Repeat(" A", maxVariables+1):     "limit of 1000 variables",
		start + strings.Repeat("USER a\n", maxInstructions):      "limit of 1000 instructions",
		start + strings.Repeat("LABEL a=b\n", maxProblems+2):     "and 2 more",
	} {
		b.refuses(dockerfile, want)
	}
	b.Names = []string{"Not A Name"}
	b.refuses(start, "is not an image's name")
}

func TestVariables(t *testing.T) {
	b := newBench(t)
	b.Args = map[string]string{"GIVEN": "g", "UNUSED": "u"}
	got := b.settings("# syntax=docker/dockerfile:1", "ARG IMAGE=base HIDDEN=h AGAIN=a", "FROM $IMAGE AS only",
		"ARG AGAIN GIVEN=default NONE TARGETOS BASE=loses",
		`ENV A="$AGAIN $GIVEN" B=${HIDDEN:-unset}$A C='$BASE' D=$BASE`, "ENV PATH /x:$PATH", "ENV PATH=${PATH%%:/usr/local/bin*} A=\\$A",
		"USER ${NONE:-app}", "WORKDIR /a", "workdir ../b/$GIVEN", "RUN echo", "ARG GIVEN=late LATE=$D", "USER 0", `RUN ["$A"]`)
	env := []string{"BASE=b", "B=unset", "C=$BASE", "D=b", "PATH=/x:/usr/local/sbin", "A=$A"}
	same(t, got, image.Settings{Env: env, User: "0", Dir: "/b/g", Cmd: []string{"sh"}})
	same(t, b.runs, []string{
		fmt.Sprint(`["/bin/sh" "-c" "echo"] [AGAIN=a GIVEN=g TARGETOS=linux] `, env, " app /b/g"),
		fmt.Sprint(`["$A"] [AGAIN=a GIVEN=g LATE=b TARGETOS=linux] `, env, " 0 /b/g")})
	same(t, b.said[0], "warning: --build-arg UNUSED is not used: the Dockerfile has no such ARG")
	same(t, b.images(), []string{"base", "built"})
}

func TestEntrypointAndCmd(t *testing.T) {
	b := newBench(t)
	for lines, want := range map[string][]string{
		"":                                    {"sh"},
		"CMD echo $A":                         {"/bin/sh", "-c", "echo $A"},
		"CMD []":                              nil,
		`ENTRYPOINT ["e"]`:                    {"e"},
		"CMD [\"c\"]\nENTRYPOINT [\"e\"]":     {"e", "c"},
		"ENTRYPOINT e\nENTRYPOINT []\nCMD  c": {"/bin/sh", "-c", "c"},
	} {
		same(t, b.settings("FROM base", lines).Command(), want)
	}
}

func TestAFailedOrInterruptedBuildChangesNoName(t *testing.T) {
	b := newBench(t, "a=1")
	_, err := b.build("FROM base", "COPY a /")
	must(t, err)
	before, err := b.Images.List()
	must(t, err)

	_, err = b.build("FROM base", "COPY a /", "RUN add b=2", "RUN false")
	if !errors.Is(err, fault.ErrFailed) || !strings.Contains(err.Error(), "Dockerfile:4: RUN: the command exited with status 3") {
		t.Error(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	b.write("Dockerfile=FROM base\nCOPY a /b\nRUN true")
	b.Run = func(ctx context.Context, c Command) (int, error) {
		defer cancel()
		return b.run(ctx, c)
	}
	if _, err = Build(ctx, b.Config); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
	after, err := b.Images.List()
	must(t, err)
	same(t, after, before)
}

func TestAnImageWithNoNameSurvivesAStageThatEqualsIt(t *testing.T) {
	b := newBench(t, "a=1")
	b.settings("FROM base", "COPY a /")
	b.Names = []string{"built", "second"}
	b.settings("FROM base", "COPY a /b")
	b.settings("FROM base", "COPY a /b")
	if _, err := b.build("FROM base", "COPY a /", "RUN false"); err == nil {
		t.Error("it was built")
	}
	same(t, b.images(), []string{"", "base", "built,second"})
}

func TestOnlyAKilledBuildsStagesAreSwept(t *testing.T) {
	b := newBench(t, "a=1")
	_, err := b.Images.Base("").Save(t.Context(), "unfinished-build.invalid/killed:1", tarOf(t, "x=1"), image.Settings{})
	must(t, err)
	b.Run = func(ctx context.Context, c Command) (int, error) {
		other, err := b.Images.Draft(ctx, "base")
		must(t, err)
		must(t, other.Close())
		return b.run(ctx, c)
	}
	b.settings("FROM base", "COPY a /", "RUN true")
	same(t, b.images(), []string{"base", "built"})
}

func TestAnotherDockerfileHasItsOwnIgnoreList(t *testing.T) {
	b := newBench(t, "a=1", "b=2", ".dockerignore=a", "../other=FROM scratch\r\nCOPY ? /\r\n", "../other.dockerignore=\ufeffb\r\n")
	b.File = filepath.Join(b.Dir, "..", "other")
	b.settings("not this one")
	same(t, b.files("/a", "/b"), []string{"1", "absent"})
	if !slices.Contains(b.said, "step 2 of 2: COPY ? /") {
		t.Error(b.said)
	}
}

func TestLinesMayEndInCR(t *testing.T) {
	b := newBench(t, "a=1", "b=2", ".dockerignore=# note\rb\r")
	b.settings("# note\rFROM scratch\rCOPY ? /\r")
	same(t, b.files("/a", "/b"), []string{"1", "absent"})
}
