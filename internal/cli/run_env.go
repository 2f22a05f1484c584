package cli

import (
	"regexp"
	"strings"
	"unicode"

	"example.com/cordon/internal/fault"
	"example.com/cordon/internal/text"
)

const maxEnvFile = 1 << 20

// shellLike matches a value that a shell would read as quoted, or as ending in a comment.
var shellLike = regexp.MustCompile(`^".*"\s*$|^'.*'\s*$|\s#`)

// readEnvFiles returns the variables in files of Docker's --env-file format. A
// value may be a secret, so no message quotes a line.
func readEnvFiles(paths []string) (env []string, _ error) {
	for _, path := range paths {
		data, err := text.ReadFile(path, maxEnvFile)
		if err != nil {
			return nil, fault.Invalid("--env-file: %w", err)
		}
		warned := false
		for i, line := range strings.Split(strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(data)), "\n") {
			// Joining two files can leave a byte-order mark on any line.
			line = strings.TrimLeftFunc(line, func(r rune) bool { return unicode.IsSpace(r) || r == '\ufeff' })
			if line == "" || line[0] == '#' {
				continue
			}
			name, value, assigned := strings.Cut(line, "=")
			switch {
			case !assigned:
				return nil, fault.Invalid("%s:%d: write NAME=VALUE, on one line; Cordon passes on nothing of your environment by itself", path, i+1)
			case name == "" || strings.ContainsFunc(name, unicode.IsSpace):
				return nil, fault.Invalid(`%s:%d: write NAME=VALUE, with no "export" before the name and no space in or after it`, path, i+1)
			case !warned && shellLike.MatchString(value):
				warned = true
				say("cordon: warning: %s:%d: quotes, and a # after a value, are part of the value, as they are for Docker", path, i+1)
			}
			env = append(env, line)
		}
	}
	return env, nil
}
