// Package runid resolves the ways in which a user can name a run.
package runid

import (
	"encoding/base32"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"example.com/cordon/internal/fault"
)

// Last names the last run. Which that is depends on the command.
const Last = "last"

// Match returns the one of ids that is name or starts with it, or "" if none
// does. It refuses a name that several start with.
func Match(name string, ids []string) (string, error) {
	if name == "" || slices.Contains(ids, name) {
		return name, nil
	}
	found := slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !strings.HasPrefix(id, name) })
	slices.Sort(found)
	if found = slices.Compact(found); len(found) > 1 {
		const shown = 5
		return "", fault.Invalid("%.40q is ambiguous: it starts the IDs of several runs, such as %s; give more of the ID",
			name, strings.Join(found[max(0, len(found)-shown):], ", "))
	}
	return strings.Join(found, ""), nil
}

// serial starts at random and then counts, so that no two runs of a busy process share an ID.
var (
	firstSerial = rand.Uint32()
	serial      atomic.Uint32
)

// New returns the ID of a run that begins now. IDs sort by time.
func New() string {
	suffix := base32.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, (firstSerial+serial.Add(1))<<12))[:4]
	return strings.Replace(time.Now().UTC().Format("20060102-150405.000-"), ".", "", 1) + strings.ToLower(suffix)
}
