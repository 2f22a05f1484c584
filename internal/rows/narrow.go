package rows

import (
	"fmt"
	"io"
)

// maxCells is more than any header can have.
const maxCells = headSize + 1

var errWideRow = fmt.Errorf("the row has more than %d cells: check its separators and line ends", maxCells)

// A narrower joins all that follows a row's first maxCells cells into one,
// since package csv takes a hundred bytes or so for even an empty cell.
// It follows quotes as that package does.
type narrower struct {
	r      io.Reader
	comma  byte
	spaced bool

	state  place
	commas int // in this row, outside quotes
	err    error
}

// A place is where in a row a byte falls.
type place int

const (
	cellStart place = iota
	bare
	quoted
	afterQuote
	broken // by a stray quote, so that the rest of the line is ignored
)

func (n *narrower) Read(p []byte) (int, error) {
	if n.err != nil {
		return 0, n.err
	}
	count, err := n.r.Read(p)
	for i, c := range p[:count] {
		if n.commas >= maxCells {
			if c == '\n' && n.state == quoted { // the joined cell would end here, and its rest be taken for a row
				n.err = errWideRow
				return i, n.err
			}
			if c == n.comma || c == '"' {
				p[i] = '\v' // blank, and never a separator
			}
		}
		n.follow(c)
	}
	return count, err
}

func (n *narrower) follow(c byte) {
	switch {
	case n.state == quoted:
		if c == '"' {
			n.state = afterQuote
		}
	case c == '\n':
		n.state, n.commas = cellStart, 0
	case n.state == broken:
	case c == n.comma:
		n.state, n.commas = cellStart, n.commas+1
	case c == '"' && n.state != bare:
		n.state = quoted
	case c == '"' || n.state == afterQuote:
		n.state = broken
	case n.state != cellStart || !n.spaced || c != ' ' && c != '\t':
		n.state = bare
	}
}
