package screen

import (
	"slices"
	"strings"
)

// A table is the labelled columns of a header.
type table struct {
	separator byte // ' ' for columns aligned by spaces, 0 for a single column
	width     int
	names     []string
	columns   []column
}

type column struct {
	index int
	*label
}

// maxTables is how many recent headers apply to a row. A row of data can look
// like a header, so a new one does not end the last.
const maxTables = 4

// findInTables reads each cell as the value of its column's header.
func findInTables(s string) (found flags) {
	var tables []table
	offset := 0
	for line := range strings.Lines(s) {
		for _, t := range tables {
			row := cells(s[offset:], t.separator)
			for _, c := range t.columns {
				// Rows may leave out their last cells, or add an index before the first.
				i := c.index
				if t.separator == ' ' && len(row) == t.width+1 {
					i++
				}
				if found&c.flag == 0 && i < len(row) && len(row) >= min(t.width, 2) {
					found |= when(c.accepts(row[i][:min(len(row[i]), 200)], true) && (!c.groups() || aboutSomeone(t.names, row)), c.flag)
				}
			}
		}
		if t := header(line, offset == 0); len(t.columns) > 0 {
			if tables = append(tables, t); len(tables) > maxTables {
				tables = slices.Delete(tables, 1, 2)
			}
		}
		offset += len(line)
	}
	return found
}

// header returns the table that a line heads, which has no columns if it heads none.
func header(line string, first bool) (t table) {
	if strings.ContainsAny(line, "={}") {
		return t
	}
	line = strings.TrimSuffix(line, "\n")
	most := 0
	for _, c := range []byte(",;|\t") {
		if n := strings.Count(strings.TrimLeft(line, "\t"), string(c)); n > most {
			t.separator, most = c, n
		}
	}
	if most == 0 && strings.Contains(strings.TrimSpace(line), "  ") {
		t.separator = ' '
	}
	if t.separator == 0 && !first {
		return t
	}
	names := cells(line, t.separator)
	if t.width = len(names); !first && (t.width < 2 || t.separator == ',' && (strings.Contains(line, ", ") || strings.HasSuffix(line, ",") && t.width == 2)) {
		return t // prose or code
	}
	t.names = names
	for i, name := range names {
		if len(name) > 40 {
			continue
		}
		name, _, _ = strings.Cut(name, "(")
		eachLabel(name, func(l *label, end int) {
			for _, word := range words(name[end:]) {
				if !fillers[word] {
					return
				}
			}
			t.columns = append(t.columns, column{i, l})
		})
	}
	return t
}

// cells splits the row that starts s. A quoted cell may go on for a few lines.
func cells(s string, separator byte) (row []string) {
	row = make([]string, 0, 16)
	start, quoted, lines := 0, false, 0
	add := func(end int) {
		if cell := strings.Trim(s[start:end], " \t\"'=*`"); cell != "" || separator != ' ' {
			row = append(row, cell)
		}
		start = end + 1
	}
	for i := range len(s) {
		switch c := s[i]; {
		case c == '\n':
			if lines++; !quoted || lines > 8 {
				add(i)
				return row
			}
		case c == '"' && (quoted || i == start || oneOf(s[i-1], `" =`)):
			quoted = !quoted
		case c == separator && !quoted && (c != ' ' || at(s, i+1) == ' '):
			add(i)
		}
	}
	add(len(s))
	return row
}
