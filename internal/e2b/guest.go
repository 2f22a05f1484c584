package e2b

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"example.com/cordon"
)

// The SDKs, and programs written for them, expect these of every image.
const bash, usualUser, usualHome = "/bin/bash", "user", "/home/user"

// A guest is what an image has of those, and where its commands start.
type guest struct {
	Bash bool   `json:"bash"`
	User bool   `json:"user"`
	Dir  string `json:"dir"`
	Home string `json:"home"`
}

const (
	survey = `b= u=; [ -x /bin/bash ] && b=y; [ -r /etc/passwd ] && while IFS=: read -r n _; do [ "$n" = user ] && u=y; done </etc/passwd
printf '%s\n' "$b" "$u" "$PWD" "$HOME" "$(id -u):$(id -g)"`
	makeHome = `[ -e /home/user ] || { mkdir -p /home/user && chown "$0" /home/user; }`
	// anyShell still prefers bash, which a client may have installed since.
	anyShell = `[ -x /bin/bash ] && exec /bin/bash "$@"; exec /bin/sh "$@"`
)

// settle looks at a new sandbox, and gives it /home/user. This also pays for a VM's first
// commands, which are slow under emulation. An image with no shell is left as it is.
func (b *sandbox) settle(ctx context.Context) error {
	run := func(p cordon.Process) (lines []string, err error) {
		var out excerpt
		p.Stdout, p.Timeout = &out, time.Minute
		_, err = b.vm.Exec(ctx, p)
		return strings.Split(string(out), "\n"), err
	}
	found, err := run(cordon.Process{Args: []string{"/bin/sh", "-c", survey}})
	if err != nil || len(found) != 6 {
		b.Guest = guest{Bash: true, Dir: ".", Home: "."}
		return err
	}
	b.Guest = guest{Bash: found[0] != "", User: found[1] != "", Dir: found[2], Home: found[3]}
	c := b.template.Command
	if b.Guest.Dir == "/" && c.Dir == "" {
		b.Guest.Dir = usualHome
		if !slices.ContainsFunc(c.Env, func(pair string) bool { return strings.HasPrefix(pair, "HOME=") }) {
			b.Guest.Home = usualHome
		}
	}
	if _, err := run(cordon.Process{Args: []string{"/bin/sh", "-c", makeHome, found[4]}, User: "0", Dir: "/"}); err != nil {
		return err
	}
	_, err = run(b.process("", config{Cmd: bash, Args: []string{"-l", "-c", "true"}}))
	return err
}

// user returns who a request acts as, where "" is the sandbox's own user.
func (b *sandbox) user(asked string) (string, error) {
	fixed := b.template.Command.User
	name, _, _ := strings.Cut(fixed, ":")
	switch {
	case asked == "" || asked == name || asked == usualUser && (fixed != "" || !b.Guest.User):
		return "", nil
	case fixed != "":
		return "", refuse(http.StatusForbidden, "the template %s runs everything as %s, and a request cannot choose another user", b.Template, fixed)
	}
	return asked, nil
}

// locate returns the path in the guest that a user means by name.
func (b *sandbox) locate(user, name string) string {
	switch {
	case path.IsAbs(name):
		return name
	case name != "~" && !strings.HasPrefix(name, "~/"):
		return strings.TrimSuffix(b.Guest.Dir, "/") + "/" + cmp.Or(name, ".")
	case user == "":
		return path.Join(b.Guest.Home, name[1:])
	case user == "root":
		return "/root" + name[1:]
	}
	return "/home/" + user + name[1:]
}

// process returns what to run for c.
func (b *sandbox) process(user string, c config) cordon.Process {
	p := cordon.Process{Args: append([]string{c.Cmd}, c.Args...), User: user, Dir: b.locate(user, c.Cwd)}
	if c.Cmd == bash && !b.Guest.Bash {
		p.Args = append([]string{"/bin/sh", "-c", anyShell, "sh"}, c.Args...)
	}
	if user == "" && b.Guest.Home == usualHome {
		p.Env = []string{"HOME=" + usualHome}
	}
	p.Env = append(p.Env, b.Env...)
	return p
}

// pairs returns variables as NAME=VALUE.
func pairs(variables map[string]string) (env []string, err error) {
	for name, value := range variables {
		if name == "" || strings.Contains(name, "=") || strings.Contains(name+value, "\x00") {
			return nil, invalid("the variable %.80q needs a name with no =, and no NUL in its name or value", name)
		}
		env = append(env, name+"="+value)
	}
	slices.Sort(env)
	return env, nil
}

// An excerpt keeps the start of what is written to it.
type excerpt []byte

func (e *excerpt) Write(p []byte) (int, error) {
	*e = append(*e, p[:min(len(p), 8<<10-len(*e))]...)
	return len(p), nil
}

func (e *excerpt) String() string { return string(bytes.TrimSpace(*e)) }
