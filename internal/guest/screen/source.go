package screen

import (
	"math/bits"
	"strings"
)

// The names of columns, without case or punctuation, that say whom a record is about.
var (
	personColumns = setOf(`fullname firstname lastname givenname familyname surname forename patient patientname person
		customer customername client clientname employee employeename member membername student studentname username`)
	addressColumns = setOf("street address streetaddress homeaddress addressline")
	idColumns      = setOf("id row mrn patientid personid customerid clientid employeeid memberid studentid userid")
	// personalWords in a column's name make a table one of people, where "name" is a person's.
	personalWords = setOf("patient person customer client employee member student surname street address dob birth age sex gender email phone salary")
	clinicalWords = setOf("condition diagnosis medication")
)

func squash(name string) string {
	return strings.ToLower(strings.Map(func(r rune) rune {
		if r < 0x80 && !isLetter(byte(r)) {
			return -1
		}
		return r
	}, name))
}

// A dataset is the records of the input that have one layout.
type dataset struct {
	file                      string // the first
	records                   int
	prose                     bool
	personal, named, clinical bool // by the names of its columns
}

func (d *dataset) ofPeople() bool { return d.personal || d.named && d.clinical }

// A source is one column of a dataset.
type source struct {
	*dataset
	id     uint64
	name   string // squashed
	seen   int
	sample [64]uint64 // a bit for each of its first values
	varied int        // how many bits that is
}

const maxSample = 1024

func newSource(d *dataset, id uint64, name string) *source {
	c := &source{dataset: d, id: id, name: squash(name[:min(len(name), 80)])}
	d.personal = d.personal || personalWords.anyIn(name) || personColumns[c.name]
	d.clinical = d.clinical || clinicalWords.anyIn(name)
	d.named = d.named || c.name == "name"
	return c
}

func (c *source) note(key uint64) {
	if c.seen < maxSample {
		cell, bit := &c.sample[key>>58], uint64(1)<<(key&63)
		c.seen, c.varied = c.seen+1, c.varied+bits.OnesCount64(bit&^*cell)
		*cell |= bit
	}
}

// distinct reports whether the column's values differ as names do, and do not repeat as groups' labels do.
func (c *source) distinct() bool {
	if c.prose && c.name == wordsColumn {
		return false
	}
	if c.seen < 20 {
		return c.seen >= 3 && c.varied == c.seen
	}
	return 3*c.varied >= 2*c.seen
}

// names reports whether the column's name says that v is a person or a home.
func (c *source) names(v *value) bool {
	return v.text && v.size >= 3 && (personColumns[c.name] || c.name == "name" && c.ofPeople() || addressColumns[c.name] && v.digit)
}

// identifies reports whether v, in this column, picks out a record.
func (c *source) identifies(v *value) bool {
	return c.names(v) || v.text && v.size >= 4 && v.records <= 3 && c.distinct()
}

// unmistakable reports whether v is more than a word that any text might have.
func (v *value) unmistakable() bool { return v.size >= 5 && (v.words > 1 || v.digit) }
