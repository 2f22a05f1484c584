package worktree

import (
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"example.com/cordon/internal/filename"
	"example.com/cordon/internal/files"
	"example.com/cordon/internal/store"
)

// A rawPath is a path whose bytes survive JSON, even if they are not UTF-8.
type rawPath string

func (p rawPath) MarshalText() ([]byte, error) {
	quoted := strconv.QuoteToASCII(string(p))
	return []byte(quoted[1 : len(quoted)-1]), nil
}

func (p *rawPath) UnmarshalText(data []byte) error {
	s, err := strconv.Unquote(`"` + string(data) + `"`)
	*p = rawPath(s)
	return err
}

// underGit reports whether any system would take a part of name for .git.
func underGit(name string) bool {
	return slices.ContainsFunc(strings.FieldsFunc(name, func(r rune) bool { return r == '/' || r == '\\' }), filename.IsGit)
}

// writable reports whether a change may have the slash-separated path name.
func writable(name string) bool {
	return name != "." && name == path.Clean(name) && filepath.IsLocal(name) && !strings.Contains(name, "\x00") && !underGit(name) &&
		!strings.Contains("/"+name, "/"+store.TempPrefix) && !files.AtOrAbove(name, func(at string) bool { return !filename.Host.Holds(path.Base(at)) })
}

func linkAllowed(name, target string) bool {
	return files.LinkStaysInside(name, target) && !underGit(target)
}

// activeNames are files and folders that common tools run, or take commands
// from, without showing them. HEAD marks a bare repository, whose config git obeys.
var activeNames = []string{
	".envrc", "mise.toml", ".mise.toml", ".vscode", ".idea", ".devcontainer", ".claude", ".cursor", ".mcp.json", ".exrc", ".nvim.lua", ".dir-locals.el",
	"hooks", ".githooks", ".husky", ".pre-commit-config.yaml", "lefthook.yml", ".gitattributes", ".gitmodules", "head", "workflows", ".gitlab-ci.yml",
	"makefile", "gnumakefile", "justfile", "package.json", ".npmrc", ".yarnrc.yml", "setup.py", "conftest.py", "*.pth", "build.rs", ".cargo", "gradlew", "mvnw",
}

func active(name string) bool {
	return files.AtOrAbove(filename.Fold(name), func(at string) bool {
		return slices.ContainsFunc(activeNames, func(glob string) bool { return doublestar.MatchUnvalidated(glob, path.Base(at)) })
	})
}
