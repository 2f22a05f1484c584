package assurance

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	fenced      = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	link        = regexp.MustCompile(`\]\(([^)\s]+)[^)]*\)`)
	heading     = regexp.MustCompile(`(?m)^#{1,6} +(.+)$`)
	punctuation = regexp.MustCompile(`[^\pL\pN_ -]`)
	outside     = regexp.MustCompile(`(?i)\.\./shared\b|\bdesign\.md|\bissues?[ /]#?\d+|[ (]#\d+\b`)
)

func pages(t *testing.T) []string {
	t.Helper()
	var docs []string
	for _, pattern := range []string{"docs/*.md", "docs/*/*.md", "examples/*/*.md"} {
		found, _ := filepath.Glob(filepath.Join(root, pattern)) // the patterns are well formed
		if len(found) == 0 {
			t.Fatalf("no page matches %s", pattern)
		}
		docs = append(docs, found...)
	}
	return append(docs, root+"/README.md", root+"/SECURITY.md")
}

// anchors returns those that GitHub gives a page's headings.
func anchors(page string) (all []string) {
	seen := map[string]int{}
	for _, m := range heading.FindAllStringSubmatch(fenced.ReplaceAllString(page, ""), -1) {
		anchor := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-")
		if seen[anchor]++; seen[anchor] > 1 {
			anchor = fmt.Sprint(anchor, "-", seen[anchor]-1)
		}
		all = append(all, anchor)
	}
	return all
}

// broken returns the relative links of the page at path that lead nowhere.
func broken(t *testing.T, path string) (links []string) {
	t.Helper()
	prose := codeSpan.ReplaceAllString(fenced.ReplaceAllString(read(t, path), ""), "")
	for _, m := range link.FindAllStringSubmatch(prose, -1) {
		if strings.Contains(m[1], "://") {
			continue
		}
		file, anchor, _ := strings.Cut(m[1], "#")
		target := path
		if file != "" {
			target = filepath.Join(filepath.Dir(path), file)
		}
		if _, err := os.Stat(target); err != nil || anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
			links = append(links, m[1])
		}
	}
	return links
}

func TestLinksResolve(t *testing.T) {
	for _, path := range pages(t) {
		for _, target := range broken(t, path) {
			t.Errorf("%s: the link to %s leads nowhere", path, target)
		}
	}
}

func TestTheReadmeLeadsToEveryPage(t *testing.T) {
	readme := read(t, root+"/README.md")
	for _, path := range pages(t) {
		if name := strings.TrimPrefix(filepath.ToSlash(path), root+"/"); strings.HasPrefix(name, "docs/") && !strings.Contains(readme, "]("+name+")") {
			t.Errorf("README.md has no link to %s", name)
		}
	}
}

func TestABrokenLinkIsNoticed(t *testing.T) {
	path := filepath.Join(t.TempDir(), "a.md")
	const page = "# The run's `CA`\n## Caps\n## Caps\n```\n# Comment\n[x](fenced.md)\n```\n`[x](span.md)` [x](https://example.com/gone)\n" +
		"[x](a.md#the-runs-ca) [x](#caps-1) [x](gone.md) [x](a.md#gone) [x](#comment)\n"
	if err := os.WriteFile(path, []byte(page), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, want := broken(t, path), []string{"gone.md", "a.md#gone", "#comment"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPagesStandAlone(t *testing.T) {
	for _, path := range pages(t) {
		for _, mention := range outside.FindAllString(read(t, path), -1) {
			t.Errorf("%s: %q is not in the repository; give the fact in place", path, mention)
		}
	}
}
