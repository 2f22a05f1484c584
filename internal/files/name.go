package files

import (
	"errors"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"unicode/utf8"

	"example.com/cordon/internal/filename"
)

// A Namer finds names that this system can hold and that are free. The zero value is ready.
type Namer struct {
	last map[string]int // the last number tried, by each path that was taken
}

// Place calls create with forms of the name want until one is not fs.ErrExist, and
// returns that form: a.txt, then a.1.txt. dir only tells one folder from another.
// It is the filesystem that judges, so names that it folds together come apart too.
func (n *Namer) Place(dir, want string, create func(name string) error) (string, error) {
	want = filename.Host.Mend(want)
	for name := want; ; {
		if err := create(name); !errors.Is(err, fs.ErrExist) {
			return name, err
		}
		if n.last == nil {
			n.last = map[string]int{}
		}
		// Folded, or each spelling of a name would try all the numbers of the others.
		key := filename.Fold(dir + "/" + want)
		n.last[key]++
		name = numbered(want, n.last[key])
	}
}

func numbered(name string, number int) string {
	const longest = 255
	ext := path.Ext(name)
	if ext == name || len(ext) > longest/2 {
		ext = ""
	}
	stem, rest := strings.TrimSuffix(name, ext), "."+strconv.Itoa(number)+ext
	for len(stem)+len(rest) > longest {
		_, size := utf8.DecodeLastRuneInString(stem)
		stem = stem[:len(stem)-size]
	}
	return stem + rest
}
