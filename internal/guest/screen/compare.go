package screen

import (
	"fmt"
	"io"
	"strings"
)

// What bounds a comparison's memory, however large the input and the output are.
const (
	maxSheet   = 1 << 20 // bytes
	maxBatch   = 400_000 // words of output, past which the input is read for those so far
	maxSources = 1 << 15 // columns, and datasets, that are told apart
	maxMemo    = 1 << 19
	maxNotes   = 20 // of each kind
)

// A comparison finds the files of the output that repeat records of the input.
//
// It keeps a batch of output in memory and reads the input twice: to count how
// many records have each value that the output has too, and then to set each
// record against the rows that share a value with it.
type comparison struct {
	input  []string // folders
	notes  io.Writer
	copies map[int]string // by file of the output, a file of the input

	sheets  []*sheet
	words   int
	skipped int
	batches int
}

// add queues the normalised text of a file.
func (c *comparison) add(file int, s string) error {
	for len(c.input) > 0 && s != "" && c.copies[file] == "" {
		n := min(len(s), maxSheet)
		if end := strings.LastIndexByte(s[:n], '\n'); n < len(s) && end > n/2 {
			n = end
		}
		h := newSheet(file, s[:n])
		s, c.sheets, c.words = s[n:], append(c.sheets, h), c.words+len(h.words)
		if c.words >= maxBatch {
			if err := c.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

// flush compares all that is queued.
func (c *comparison) flush() error {
	sheets, words := c.sheets, c.words
	if c.sheets, c.words = nil, 0; words == 0 {
		return nil
	}
	b := &batch{sieve: make(sieve, 4*words), values: map[uint64]*value{}, datasets: map[uint64]*dataset{}, sources: map[uint64]*source{}, memo: hashSet{}}
	for _, h := range sheets {
		b.expect(h)
	}
	if err := readInput(c.input, b.count, c.skip); err != nil {
		return err
	}
	if c.batches++; c.batches == 1 && c.skipped > maxNotes {
		fmt.Fprintf(c.notes, "nor with %d more files of the input\n", c.skipped-maxNotes)
	}
	listed := false
	for _, h := range sheets {
		h.findValues(b.values)
		listed = list(h) || listed
	}
	if !listed {
		return nil
	}
	if err := readInput(c.input, b.match, func(string, error) {}); err != nil {
		return err
	}
	for _, h := range sheets {
		if h.conclude(); h.copies != nil {
			c.copies[h.file] = h.copies.file
		}
	}
	return nil
}

func (c *comparison) skip(file string, why error) {
	if c.skipped++; c.batches == 0 && c.skipped <= maxNotes {
		fmt.Fprintf(c.notes, "the output was not compared with the input %.200q: %.200v\n", file, why)
	}
}

// A batch is what is known of the input, as far as some sheets have to do with it.
type batch struct {
	sieve    sieve // of each short run of the sheets' words
	values   map[uint64]*value
	datasets map[uint64]*dataset
	sources  map[uint64]*source
	largest  int     // the most records in a dataset
	memo     hashSet // the sets of values that have been matched
	record   int64   // counts those read

	words []word
	found []*value
}

func (b *batch) expect(h *sheet) {
	for words := range h.rowWords {
		for i := range words {
			for end := i + 1; end <= min(len(words), i+maxWords); end++ {
				b.sieve.add(keyOf(words[i:end]))
			}
		}
	}
}

func (b *batch) dataset(r *record) (*dataset, uint64) {
	id := hashOf(r.layout)
	if b.datasets[id] == nil && len(b.datasets) >= maxSources {
		id = 0
	}
	if b.datasets[id] == nil {
		b.datasets[id] = &dataset{file: r.file, prose: r.prose}
	}
	return b.datasets[id], id
}

func (b *batch) source(d *dataset, layout uint64, name string) *source {
	id := mix(layout, hashOf(name))
	if b.sources[id] == nil && len(b.sources) >= maxSources {
		id, name = layout, ""
	}
	if b.sources[id] == nil {
		b.sources[id] = newSource(d, id, name)
	}
	return b.sources[id]
}

// key reads a field into b.words.
func (b *batch) key(text string) (key uint64, ok bool) {
	if span(text, isPlain) < len(text) {
		text = normalise(asUTF8(text))
	}
	b.words = appendWords(b.words[:0], text, maxWords)
	return keyOf(b.words), len(b.words) > 0
}

// count is the first reading of a record.
func (b *batch) count(r *record) {
	d, layout := b.dataset(r)
	b.record++
	d.records++
	b.largest = max(b.largest, d.records)
	for _, f := range r.fields {
		key, ok := b.key(f.text)
		if !ok {
			continue
		}
		if b.source(d, layout, f.column).note(key); !b.sieve.has(key) {
			continue
		}
		v := b.values[key]
		if v == nil {
			v = newValue(key, b.words)
			b.values[key] = v
		}
		if v.record != b.record {
			v.record, v.records = b.record, v.records+1
		}
	}
}

// list lets each value lead to a sheet's rows, and reports whether there are any.
func list(h *sheet) bool {
	firsts := map[uint64]*row{}
	for i := range h.rows {
		r := &h.rows[i]
		var key uint64
		if r.figure {
			key = 1
		}
		for _, v := range r.values {
			key = mix(key, v.key)
		}
		if r.first = firsts[key]; r.first != nil {
			continue
		}
		r.first, firsts[key] = r, r
		for _, v := range r.values {
			if v.sheet != h {
				v.sheet, v.listed = h, 0
			}
			if v.listed++; v.listed <= maxListed {
				v.rows = append(v.rows, r)
			}
		}
	}
	return len(h.rows) > 0
}

// match is the second reading of a record.
func (b *batch) match(r *record) {
	d, layout := b.dataset(r)
	b.record++
	b.found = b.found[:0]
	var set uint64
	for _, f := range r.fields {
		key, ok := b.key(f.text)
		if !ok || !b.sieve.has(key) {
			continue
		}
		if v := b.values[key]; v != nil && v.record != b.record && len(v.rows) > 0 {
			v.record, v.column = b.record, b.source(d, layout, f.column)
			b.found, set = append(b.found, v), mix(mix(set, key), v.column.id)
		}
	}
	if b.memo[set] {
		return
	}
	if len(b.memo) == maxMemo {
		clear(b.memo)
	}
	b.memo[set] = true
	// A small table beside a large one, and not of people, has the names of the large one's groups.
	labels := !d.ofPeople() && d.records <= 100 && 10*d.records <= b.largest
	for _, v := range b.found {
		b.countListed(v, labels)
		for _, row := range v.rows {
			if row.record != b.record && row.sheet.copies == nil {
				row.record = b.record
				row.compare(d, labels)
			}
		}
	}
}

// countListed holds a sheet that has several values of a column that identifies records.
func (b *batch) countListed(v *value, labels bool) {
	c, enough := v.column, 0
	counts := func(r *row) bool { return !labels || r.accountedFor(b.record) }
	switch identifies := c.identifies(v); {
	case v.counted:
		return
	case identifies && (v.unmistakable() || c.names(v) && c.distinct()):
		enough = 3
	case identifies:
		enough = 5
	case !v.text && v.words == 1 && v.size >= 5 && c.distinct():
		enough, counts = max(10, mostOf(c.records)), func(r *row) bool { return !r.sheet.extremes }
	case v.text && v.unmistakable() && c.varied >= 30: // people who have many records each, or the labels of many groups
		enough, counts = 10, (*row).isListing
	default:
		return
	}
	v.counted = true
	var last *sheet
	for _, r := range v.rows {
		if h := r.sheet; h != last && counts(r) {
			if last, h.lists[c] = h, h.lists[c]+1; h.lists[c] >= enough {
				h.copies = c.dataset
			}
		}
	}
}
