package worktree

import (
	"bytes"
	"cmp"
	"crypto"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/go-git/go-git/v5/plumbing/format/config"
)

// parseConfig adds the settings in data to into, up to the first that is malformed.
func parseConfig(into *config.Config, data []byte) error {
	return config.NewDecoder(bytes.NewReader(bytes.TrimPrefix(data, []byte("\ufeff")))).Decode(into)
}

// A user is what git's system and global files say.
type user struct {
	home     string
	settings *config.Config
	excludes []byte
}

// readUser reads those files from where git would, for a repository whose git folder is gitDir.
func readUser(gitDir string) (*user, error) {
	u := &user{settings: config.New()}
	u.home, _ = os.UserHomeDir() // without one, the files are not found
	xdg := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(u.home, ".config")), "git")
	files := []string{filepath.Join(xdg, "config"), filepath.Join(u.home, ".gitconfig")}
	if only := os.Getenv("GIT_CONFIG_GLOBAL"); only != "" {
		files = []string{only}
	}
	if os.Getenv("GIT_CONFIG_NOSYSTEM") == "" {
		files = slices.Insert(files, 0, cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), systemConfig()))
	}
	name := filepath.Join(xdg, "ignore")
	for _, file := range files {
		name = cmp.Or(u.read(file, gitDir, 4), name)
	}
	if !filepath.IsAbs(name) {
		return u, nil
	}
	var err error
	if u.excludes, err = os.ReadFile(name); err != nil && !absent(err) {
		return nil, fmt.Errorf("git's global excludes: %w", err)
	}
	return u, nil
}

func systemConfig() string {
	if programs := os.Getenv("ProgramFiles"); programs != "" { // Git for Windows sets core.autocrlf there
		return filepath.Join(programs, "Git", "etc", "gitconfig")
	}
	return "/etc/gitconfig"
}

// read adds a config file and those that it includes, and returns their core.excludesFile.
func (u *user) read(file, gitDir string, depth int) (excludes string) {
	data, err := os.ReadFile(file)
	if err != nil || depth == 0 {
		return ""
	}
	locate := func(name string) string {
		if rest, ok := strings.CutPrefix(name, "~/"); ok {
			return filepath.Join(u.home, rest)
		}
		return resolve(filepath.Dir(file), name)
	}
	own := config.New()
	_, _ = parseConfig(own, data), parseConfig(u.settings, data) // git tells the user of a fault in these
	if name := own.Section("core").Option("excludesfile"); name != "" {
		excludes = locate(name)
	}
	included := own.Section("include").OptionAll("path")
	for _, section := range own.Section("includeif").Subsections {
		kind, glob, _ := strings.Cut(section.Name, ":")
		if strings.HasSuffix(glob, "/") {
			glob += "**"
		}
		if strings.HasPrefix(glob, "~/") || strings.HasPrefix(glob, "./") {
			glob = filepath.ToSlash(locate(glob))
		} else if !filepath.IsAbs(glob) {
			glob = "**/" + glob
		}
		dir := filepath.ToSlash(gitDir)
		if kind == "gitdir/i" {
			kind, glob, dir = "gitdir", strings.ToLower(glob), strings.ToLower(dir)
		}
		if matches, _ := doublestar.Match(glob, dir); matches && kind == "gitdir" && dir != "" {
			included = append(included, section.OptionAll("path")...)
		}
	}
	for _, name := range included {
		excludes = cmp.Or(u.read(locate(name), gitDir, depth-1), excludes)
	}
	return excludes
}

// A setting of the host's reaches the guest only if its key is listed here and its value is
// a known word or the name of a ref. So no program, address or credential can.
var (
	passedKeys = []string{
		"core.autocrlf", "core.eol", "core.safecrlf", "core.filemode", "core.symlinks", "core.ignorecase", "core.quotepath",
		"core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "status.showuntrackedfiles", "diff.ignoresubmodules", "submodule.recurse",
	}
	knownWords = strings.Fields("true false yes no on off 1 0 input lf crlf native warn all normal none dirty untracked")
	plainName  = regexp.MustCompile(`^[\w./-]+$`)
	refSpec    = regexp.MustCompile(`^\+?refs/[^\s:@]+(:refs/[^\s:@]+)?$`)
)

// word returns the last value of key, if that is a known word.
func word(key string, layers ...config.Options) string {
	options := slices.Concat(layers...)
	if v := strings.ToLower(cmp.Or(options.Get(key), "true")); options.Has(key) && slices.Contains(knownWords, v) { // a key alone is true
		return v
	}
	return ""
}

func isTrue(word string) bool { return slices.Contains([]string{"true", "yes", "on", "1"}, word) }

// guestSettings returns the config of a new repository with this hash, from the user's and the host's own.
func guestSettings(hash crypto.Hash, users, own *config.Config) []byte {
	guest := config.New()
	set := func(section, subsection, key, value string) {
		if value != "" {
			guest.AddOption(section, subsection, key, value)
		}
	}
	set("user", "", "name", standIn.Name)
	set("user", "", "email", standIn.Email)
	set("gc", "", "auto", "0")
	set("core", "", "bare", "false")
	if hash == crypto.SHA256 {
		set("core", "", "repositoryformatversion", "1")
		set("extensions", "", "objectformat", "sha256")
	} else {
		set("core", "", "repositoryformatversion", "0")
	}
	for _, name := range passedKeys {
		section, key, _ := strings.Cut(name, ".")
		set(section, "", key, word(key, users.Section(section).Options, own.Section(section).Options))
	}
	for _, paths := range own.Section("submodule").OptionAll("active") {
		if plainName.MatchString(strings.TrimPrefix(paths, ":(exclude)")) {
			set("submodule", "", "active", paths)
		}
	}
	for _, module := range own.Section("submodule").Subsections {
		if strings.Contains(module.Name, ":") { // no path, and perhaps an address
			continue
		}
		active := word("active", module.Options)
		if module.HasOption("url") && !own.Section("submodule").HasOption("active") {
			active = cmp.Or(active, "true")
		}
		set("submodule", module.Name, "active", active)
		set("submodule", module.Name, "ignore", word("ignore", module.Options))
	}
	for _, remote := range own.Section("remote").Subsections {
		if !plainName.MatchString(remote.Name) {
			continue
		}
		set("remote", remote.Name, "promisor", word("promisor", remote.Options))
		for _, spec := range remote.OptionAll("fetch") {
			if refSpec.MatchString(spec) {
				set("remote", remote.Name, "fetch", spec)
			}
		}
	}
	for _, branch := range own.Section("branch").Subsections {
		if remote, merge := branch.Option("remote"), branch.Option("merge"); plainName.MatchString(remote) && refSpec.MatchString(merge) {
			set("branch", branch.Name, "remote", remote)
			set("branch", branch.Name, "merge", merge)
		}
	}
	var text bytes.Buffer
	_ = config.NewEncoder(&text).Encode(guest) // to memory
	return text.Bytes()
}
