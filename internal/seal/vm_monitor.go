package seal

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

// QEMUQueries lists what the host must ask QEMU's monitor. Those that start
// with "info " are commands of the human monitor.
func QEMUQueries() []string {
	queries := []string{
		"query-version", "query-status", "info qom-tree /", "info network", "query-chardev",
		"query-vnc", "query-spice", "query-memdev", "query-block", "query-named-block-nodes", "query-fdsets",
	}
	for _, list := range emptyLists {
		queries = append(queries, list.query)
	}
	return queries
}

// emptyLists are the queries that must list nothing, and what they would list.
var emptyLists = []struct{ query, what string }{
	{"query-pci", "a PCI bus"},
	{"query-rx-filter", "a network adapter"},
	{"query-tpm", "a TPM"},
	{"query-memory-devices", "a memory device"},
	{"query-block-exports", "a disk export"},
	{"query-jobs", "a block job"},
}

// optionalQueries do not exist in a QEMU that was built without their feature.
var optionalQueries = []string{"query-vnc", "query-spice", "query-tpm"}

// reply decodes the answer to a query, and reports whether there is one to
// check. Unless the feature is absent from this QEMU, having none is a drift.
func reply[T any](a *audit, found QEMUEvidence, query string) (answer T, ok bool) {
	var r struct {
		Return *T
		Error  struct{ Class string }
	}
	err := json.Unmarshal(found.Replies[query], &r)
	if err == nil && r.Return != nil {
		return *r.Return, true
	}
	absent := err == nil && r.Error.Class == "CommandNotFound" && slices.Contains(optionalQueries, query)
	a.require(absent, "QEMU gave no usable answer to %q", query)
	return answer, false
}

// is reports whether a field was present, and as wanted.
func is(field *bool, want bool) bool { return field != nil && *field == want }

// chardevs lists, in order, QEMU's sockets to the host.
func (p QEMUPlan) chardevs() (labels []string) {
	if p.Console {
		labels = append(labels, "console")
	}
	labels = append(labels, "monitor")
	if p.Stream {
		labels = append(labels, "stream")
	}
	return labels
}

func (a *audit) backends(plan QEMUPlan, found QEMUEvidence) {
	for _, list := range emptyLists {
		items, _ := reply[[]json.RawMessage](a, found, list.query)
		a.require(len(items) == 0, "it has %s", list.what)
	}
	for _, query := range []string{"query-vnc", "query-spice"} {
		if display, ok := reply[struct{ Enabled *bool }](a, found, query); ok {
			a.require(is(display.Enabled, false), "it has a remote display (%s)", strings.TrimPrefix(query, "query-"))
		}
	}
	network, _ := reply[string](a, found, "info network")
	a.require(network == "", "it has a network backend (%.100q)", strings.TrimSpace(network))
	a.claim(Measured, "network", "no adapter and no backend")

	want, detail := plan.chardevs(), "none: disks only"
	if plan.Stream {
		detail = "one stream to the host"
	}
	if chardevs, ok := reply[[]struct{ Label string }](a, found, "query-chardev"); ok {
		var labels []string
		for _, c := range chardevs {
			labels = append(labels, c.Label)
		}
		slices.Sort(labels)
		a.require(slices.Equal(labels, want), "its channels are %.100q, not %q", labels, want)
	}
	a.claim(Measured, "live channel", detail)
}

func (a *audit) memory(plan QEMUPlan, found QEMUEvidence) {
	backends, ok := reply[[]struct {
		ID    string
		Size  int64
		Share *bool
	}](a, found, "query-memdev")
	a.require(!ok || len(backends) == 1, "it has %d memory backends, not 1", len(backends))
	for _, m := range backends {
		a.require(is(m.Share, false), "it has shared memory (%.100q)", m.ID)
		a.require(m.Size == plan.Memory, "it has %d bytes of memory, not %d", m.Size, plan.Memory)
	}
	a.claim(Measured, "memory", fmt.Sprintf("%d bytes, not shared", plan.Memory))
}

// A blockNode is one layer of a disk, as QEMU describes it.
type blockNode struct {
	Name     string `json:"node-name"`
	Driver   string `json:"drv"`
	File     string
	ReadOnly *bool `json:"ro"`
	Depth    int   `json:"backing_file_depth"`
	Image    struct{ Snapshots []json.RawMessage }
}

// disks follows each drive to its node, the node to its descriptor set, and
// that to the inode that the host's kernel says it is open on.
func (a *audit) disks(plan QEMUPlan, found QEMUEvidence) {
	drives, hasDrives := reply[[]struct {
		Qdev      string
		Removable *bool
		Inserted  blockNode
	}](a, found, "query-block")
	nodes, _ := reply[[]blockNode](a, found, "query-named-block-nodes")
	sets, hasSets := reply[[]struct {
		ID  int `json:"fdset-id"`
		FDs []struct{ FD int }
	}](a, found, "query-fdsets")
	if !hasDrives || !hasSets {
		return
	}
	planned := func(name string) bool {
		return slices.ContainsFunc(plan.Disks, func(d QEMUDisk) bool { return d.Name == name })
	}
	for _, n := range nodes {
		a.require(planned(n.Name), "it has a loose disk (%.100q)", n.Name)
		a.require(n.Depth == 0 && len(n.Image.Snapshots) == 0, "it has a snapshot (%.100q)", n.Name)
	}
	attached := map[string]blockNode{}
	for _, d := range drives {
		a.require(is(d.Removable, false), "it has a removable drive (%.100q)", d.Qdev)
		a.require(planned(d.Qdev), "it has an extra disk (%.100q)", d.Qdev)
		attached[d.Qdev] = d.Inserted
	}
	files := map[int]FileID{}
	for _, set := range sets {
		a.require(set.ID < len(plan.Disks) && len(set.FDs) == 1, "it has an unplanned descriptor set (%d)", set.ID)
		for _, fd := range set.FDs {
			files[set.ID] = found.Descriptors[fd.FD].File
		}
	}
	a.require(len(plan.Disks) > 0, "the plan names no disk")
	for i, d := range plan.Disks {
		n := attached[d.Name]
		a.require(n.Name == d.Name && n.Driver == "file", "disk %q is missing or not raw", d.Name)
		a.require(n.File == fmt.Sprint("/dev/fdset/", i) && files[i] == d.File && d.File != FileID{}, "disk %q is another file", d.Name)
		if d.Writable {
			a.require(d.Name == "scratch" || d.Name == "out", "input disk %q is writable", d.Name)
			a.require(is(n.ReadOnly, false), "disk %q is not writable", d.Name)
			a.require(!slices.ContainsFunc(plan.Disks, func(o QEMUDisk) bool { return o.Name != d.Name && o.File == d.File }),
				"writable disk %q shares its file with another", d.Name)
			a.claim(Measured, "disk "+d.Name, "writable; the file that the host made for this run")
			continue
		}
		a.require(is(n.ReadOnly, true), "input disk %q is writable", d.Name)
		a.require(d.Digest != "", "input disk %q has no digest", d.Name)
		// The job and the input hold the caller's data, and certificates go into receipts.
		if d.Name == "root" {
			a.claim(Measured, "disk root", fmt.Sprintf("read-only; the file that the host hashed as %s", d.Digest))
		} else {
			a.claim(Measured, "disk "+d.Name, "read-only; the file that the host hashed")
		}
	}
}
