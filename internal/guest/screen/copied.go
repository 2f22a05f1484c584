package screen

import (
	"math"
	"slices"
)

// heldScore is the score of a run of rows that chance would give once in a million.
const heldScore = 6

func mostOf(records int) int { return (3*records + 3) / 4 }

// accountedFor reports whether each number in the row is the record's. The row of an aggregate has one that is not.
func (r *row) accountedFor(record int64) bool {
	return !r.figure && !slices.ContainsFunc(r.values, func(v *value) bool { return !v.text && v.record != record })
}

// isListing reports whether the row is short and has no number, as no row or header of an aggregate is.
func (r *row) isListing() bool { return len(r.values) <= 4 && r.accountedFor(0) }

// compare sets the row against r.record, whose values are marked.
func (r *row) compare(d *dataset, labels bool) {
	bare := r.accountedFor(r.record)
	if labels && !bare {
		return
	}
	shared := make([]*value, 0, maxRowValues)
	for _, v := range r.values {
		if v.record == r.record {
			shared = append(shared, v)
		}
	}
	if d.prose && len(shared) < 3 { // any two texts share two words
		return
	}
	if r.tellsOfSomeone(shared, bare) {
		r.sheet.copies = d
	}
	if len(shared) < 2 {
		return
	}
	if bare && d.records >= 3 && (r.bare == nil || d.records < r.bare.records) {
		r.bare = d
	}
	if score := float32(r.rate(d, shared, bare)); score > r.score {
		r.score, r.source = score, d
	}
}

// tellsOfSomeone reports whether the row has a value that identifies the record, and another of its values.
func (r *row) tellsOfSomeone(shared []*value, bare bool) bool {
	for _, v := range shared {
		c := v.column
		if !c.identifies(v) {
			continue
		}
		named := c.names(v)
		sure := v.unmistakable() || named && bare && c.distinct()
		another := func(w *value) bool {
			if w == v || w.record != r.record {
				return false
			}
			// A count may equal a small number of the record by chance.
			return named && w.column.names(w) || sure && (named || w.size >= 3 && (w.text || w.size >= 5))
		}
		if slices.ContainsFunc(shared, another) {
			return true
		}
		// With a value on each line, or in wrapped prose, the rest of the record is close by.
		near := r.sheet.rows[max(0, r.index-2):min(len(r.sheet.rows), int(r.index)+3)]
		if bare && v.unmistakable() && slices.ContainsFunc(near, func(n row) bool { return slices.ContainsFunc(n.values, another) }) {
			return true
		}
	}
	return false
}

// rate scores how unlikely it is that a row and a record share so much by chance, in powers of ten.
func (r *row) rate(d *dataset, shared []*value, bare bool) float64 {
	// expected is how many records would share as many values with the row, were the columns unrelated.
	expected, rarest := float64(d.records), 1.0
	for i, v := range shared {
		share := min(1, float64(v.records)/float64(d.records))
		expected *= share * float64(len(r.values)-i) / float64(i+1)
		if !v.text && !idColumns[v.column.name] {
			rarest = min(rarest, share)
			bare = bare && (v.size > 1 || len(shared) > 3) // small groups' counts are in many a record
		}
	}
	// A group's minimum or median is rightly the value of one of its records.
	if r.sheet.extremes || len(shared) <= 3 && expected/rarest >= 1.5 {
		expected /= rarest
	}
	switch {
	case bare && expected <= 0.3 && r.sheet.extremes:
		return min(-math.Log10(expected), heldScore/3)
	case bare && expected <= 0.3:
		return -math.Log10(expected)
	case len(shared) >= 3 && expected <= 0.02:
		return 1
	}
	return 0
}

// conclude holds a sheet whose rows identify nobody one by one, but are together a copy:
// a run of them is too like records for chance, or there is one for most records of a dataset.
func (h *sheet) conclude() {
	var run float32
	rows, kinds := map[*dataset]int{}, map[*dataset]int{}
	for i := range h.rows {
		r := &h.rows[i]
		if d := r.first.bare; d != nil {
			if rows[d]++; r.first == r {
				kinds[d]++
			}
			if kinds[d] >= 3 && rows[d] >= mostOf(d.records) {
				h.copies = d
			}
		}
		if r.first != r || len(r.values) < 2 {
			continue
		}
		if run += r.score; r.score == 0 {
			run = 0
		} else if run >= heldScore {
			h.copies = r.source
		}
	}
}
