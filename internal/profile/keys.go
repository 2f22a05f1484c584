// Package profile reads and writes profile files: flags of cordon run and of
// cordon sandbox create, as TOML that is kept in a repository.
//
// A stranger may have written the file, or the agent that last worked there. So it
// can set only the listed keys, and its settings come only from Approvals.Use.
package profile

import (
	"slices"
	"strings"
)

// Settings are the values of flags, by long name, and the command under CommandKey.
type Settings map[string][]string

// CommandKey is the one key of Settings that is not a flag.
const CommandKey = "command"

// A form is a type of TOML value, in the words of an error.
type form string

const (
	oneText form = "text in quotes"
	size    form = `a size in quotes, such as "512MiB"`
	number  form = "a whole number"
	boolean form = "true or false"
	list    form = `a list of texts in quotes, such as ["a", "b"]`
)

// A key is one thing that a file can set.
type key struct {
	name string
	form form
	// grants says what the key gives away, if it reaches outside the VM.
	grants string
	// resolve, if set, checks a value and makes it mean the same from any folder.
	resolve func(dir, value string) (resolved, error)
}

// keys are in the order of the review, which has the gravest next to the question.
//
// A flag is left out if it picks what the host trusts or how it isolates (kernel,
// accel, proxy, screener), replaces something of the caller's (receipt, save-image),
// loosens a gate (yes, label, the caps) or hides a notice (quiet).
var keys = []key{
	{name: CommandKey, form: list},
	{name: "env", form: list},
	{name: "workdir", form: oneText},
	{name: "user", form: oneText},
	{name: "interactive", form: boolean},
	{name: "tty", form: boolean},
	{name: "memory", form: size},
	{name: "cpus", form: number},
	{name: "disk", form: size},
	{name: "timeout", form: oneText},
	{name: "idle", form: oneText},
	{name: "max-requests", form: number},
	{name: "retry", form: number},
	{name: "tier", form: number},
	{name: "screen", form: boolean},
	{name: "screen-pattern", form: list},
	{name: "exclude", form: list, resolve: excluded},
	{"image", oneText, "runs this image, fetched with your Docker credentials if it is not here", pinnedImage},
	{"work", oneText, "reads a copy of this folder", workFolder},
	{"in", list, "reads these files, folders and data disks", input},
	{"env-file", list, "reads every variable in these files", regularFile},
	{"include", list, "also reads these, even if they are ignored or look like secrets", included},
	{"out", oneText, "writes new files of its choice into this folder", writable},
	{"publish", list, "opens these ports of a sandbox to every user and program of this machine, on 127.0.0.1", port},
	{"allow-host", list, "can send all that it reads to these hosts", address},
	{"ca", list, "trusts these certificates to vouch for any host", certificates},
	{"route", list, "sends requests for the left side, with their secrets, to the right, even on your own network", address},
	{"oauth", list, "sends your $CORDON_OAUTH_* credentials to the right side, and uses the token at the left", address},
	{"secret", list, "uses your environment variable on the left in requests to the host on the right", address},
}

func findKey(name string) (key, bool) {
	if i := slices.IndexFunc(keys, func(k key) bool { return k.name == name }); i >= 0 {
		return keys[i], true
	}
	return key{}, false
}

// IsPath reports whether what is spelt as a file. No stored profile's name is.
func IsPath(what string) bool { return strings.ContainsAny(what, `./\`) }
